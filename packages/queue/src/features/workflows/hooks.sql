-- Follows up on jobs that have just ended, in this order: a job that takes over unread messages must find the
-- compensation to wait for, and a parent must find that its child is being compensated.
create or replace function pgqueue.workflows_on_end(p_ended jsonb) returns void
language plpgsql as $$
declare
  v_jobs record;
  v_undone_ids bigint[];
begin
  select
    array_agg(id) filter (where is_replaced is null) as unreplaced_ids,
    array_agg(id) filter (where is_replaced) as replaced_ids,
    array_agg(id) filter (where is_stopped) as stopped_ids,
    -- A dead job that can be retried would go on waiting for its children, so they go on.
    array_agg(id) filter (where is_stopped and state = 'cancelled') as cancelled_ids,
    array_agg(compensates_id) filter (where compensates_id is not null) as compensated_ids,
    array_agg(coalesce(compensates_id, id))
      filter (where state = 'completed' and (must_compensate or compensates_id is not null)) as quit_ids,
    bool_or(parent_id is not null) as has_children
  into v_jobs
  from jsonb_to_recordset(p_ended) as e (
    id bigint, state text, has_steps boolean, must_compensate boolean, parent_id bigint, compensates_id bigint,
    is_replaced boolean
  ), lateral (select has_steps and state <> 'completed') derived (is_stopped);

  if v_jobs.stopped_ids is not null then
    delete from pgqueue.wait where job_id = any (v_jobs.stopped_ids);
    v_undone_ids := pgqueue.jobs_to_undo(p_ended);
  end if;
  perform pgqueue.start_compensations(v_undone_ids),
    pgqueue.forward_messages(v_jobs.unreplaced_ids, p_are_late => false),
    pgqueue.forward_messages(v_jobs.replaced_ids, p_are_late => true),
    pgqueue.stop_descendants(v_undone_ids), pgqueue.cancel_or_hint(pgqueue.children_of(v_jobs.cancelled_ids)),
    pgqueue.settle_undone_children(v_jobs.compensated_ids), pgqueue.forget_undo_data(v_jobs.quit_ids);
  if v_jobs.has_children then
    perform pgqueue.settle_children(p_ended);
  end if;
end $$;

-- Those of these ended jobs that get a compensating job. The child of an undone job may have nothing to undo, but
-- its own children must be waited for. Its parent may be undone already, or be among these.
create or replace function pgqueue.jobs_to_undo(p_ended jsonb) returns bigint[]
language plpgsql stable as $$
begin
  return (
    with recursive stopped as (
      select * from jsonb_to_recordset(p_ended)
        as e (id bigint, state text, has_steps boolean, must_compensate boolean, was_dead boolean, parent_id bigint)
      where has_steps and state <> 'completed' and was_dead is null
    ), busy_child as materialized (
      select id, parent_id from stopped where case when parent_id is not null then pgqueue.has_busy_children(id) end
    ), undone as (
      select id from stopped where must_compensate
      union
      select id from busy_child c where exists (select from pgqueue.compensation where job_id = c.parent_id offset 0)
      union
      select c.id from undone join busy_child c on c.parent_id = undone.id
    )
    select array_agg(id) from undone
  );
end $$;

-- What they wait for may have come while they ran.
create or replace function pgqueue.workflows_on_park(p_ids bigint[]) returns void
language plpgsql as $$
begin
  perform pgqueue.end_waits(p_ids);
end $$;

create or replace function pgqueue.workflows_on_resume(p_ids bigint[]) returns void
language plpgsql as $$
begin
  perform pgqueue.resume_jobs(p_ids, p_is_brief => true);
end $$;

-- The steps that go with a claimed job. One that compensates another replays that one's.
create or replace function pgqueue.workflows_on_claim(p_id bigint, p_compensates_id bigint) returns json
language sql as $$
  select pgqueue.load_steps(coalesce(p_compensates_id, p_id), null)
$$;

-- A job with unread messages is kept for a while, so that they can be seen. One with busy children may get a
-- compensating job, which is made from its row.
create or replace function pgqueue.workflows_on_keep(p_id bigint) returns bigint
language plpgsql stable as $$
begin
  return case
    when pgqueue.has_messages_to_leave(p_id) then :default_keep_ms
    when pgqueue.has_busy_children(p_id) then 60000
  end;
end $$;

create or replace function pgqueue.workflows_on_replace(p_from bigint, p_to bigint) returns void
language plpgsql :index_plans as $$
begin
  if pgqueue.move_messages(p_from, p_to) then
    perform pgqueue.mark_side_rows(array[p_to]);
  end if;
end $$;
