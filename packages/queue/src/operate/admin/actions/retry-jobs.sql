-- Makes locked jobs due now: scheduled ones where they are, dead and cancelled ones afresh, with
-- their ids, errors and steps. A deadline that has passed is dropped. `refused` maps an id to the
-- reason why it stays as it is.
create or replace function pgqueue.retry_jobs(p_ids bigint[], out changed integer, out refused jsonb)
language plpgsql as $$
declare
  v_now timestamptz := clock_timestamp();
  v_tids tid[];
  v_revived bigint[];
  v_unparked integer := pgqueue.hasten_steps(p_ids);
begin
  with hastened as (
    update pgqueue.job j set run_at = v_now, gate = pgqueue.gate_for(group_key, v_now, v_now, line_place, gate)
    -- A job that came due during the wait for its lock is still scheduled to state_of.
    where id = any (p_ids) and pgqueue.state_of(j) = 'scheduled' and (run_at > v_now) is true
    returning ctid as tid
  )
  select count(*), array_agg(tid) into changed, v_tids from hastened;
  perform pgqueue.signal_moves(v_tids);

  -- A flow's job may have expired while it was blocked. The lock keeps its count from changing unseen.
  perform from pgqueue.flow
  where id = any (array(select flow_id from pgqueue.dead_job where id = any (p_ids) and deadline is not null))
  order by id for update;

  with revived as (
    insert into pgqueue.job (
      :carried_columns, has_side_rows, run_at, queue_hash, payload_bytes, version, dedupe_key, former_key,
      line, line_place, gate
    )
    select
      :carried_columns, has_side_rows, v_now, pgqueue.hash_of(queue), octet_length(payload::text),
      coalesce(version, case when started_at is not null then 1 end),
      case when compensates_id is null then unique_key end, case when compensates_id is not null then unique_key end,
      pgqueue.line_of(queue, group_key, ordering_key), place,
      pgqueue.gate_for(group_key, v_now, v_now, place, (select 'flow' from pgqueue.flow_node where job_id = ended.id and waiting_for > 0))
    from (
      select
        *,
        -- Only a unique key comes back. A debounce must not replace the payload that someone asked to run.
        substring(dedupe_key from '^(?:c[0-9]+r?)?(u.*)$') as unique_key,
        -- It joins the back of its line. A flow's job keeps its place, since those behind it may wait for it.
        case when ordering_key is null then null when flow_id is null then nextval('pgqueue.job_id') else id end as place
      from pgqueue.ended_job
      where id = any (p_ids) and pgqueue.why_no_retry(ended_job) is null
      order by id
    ) ended
    on conflict (queue, group_key, dedupe_key) where dedupe_key is not null do nothing
    returning id, ctid as tid
  )
  select coalesce(array_agg(id), '{}'), array_agg(tid) into v_revived, v_tids from revived;
  perform pgqueue.signal_moves(v_tids), pgqueue.follow_predecessors(v_revived);
  perform pgqueue.hold_keys(v_revived), pgqueue.remove_ended(v_revived), pgqueue.renew_failed_steps(v_revived);
  perform pgqueue.await_children(v_revived);
  update pgqueue.job set deadline = null where id = any (v_revived) and (deadline <= v_now) is true;
  update pgqueue.message set is_left = null where job_id = any (v_revived);
  changed := changed + v_unparked + cardinality(v_revived);

  select jsonb_object_agg(id, reason) into refused
  from (
    select id, case when cancelling then 'stopping' else 'completed' end
    -- `is not distinct from` cannot use job_stopping, so the jobs are found by their ids.
    from pgqueue.job where id = any (p_ids) and (cancelling is not distinct from true or completion is not null)
    union all
    select id, coalesce(pgqueue.why_no_retry(ended_job), 'unique') from pgqueue.ended_job where id = any (p_ids)
  ) left_over (id, reason);
end $$;

-- Why an ended job can never run again, or null if it can.
create or replace function pgqueue.why_no_retry(p_job pgqueue.ended_job) returns text
language plpgsql stable as $$
begin
  return case
    when p_job.state = 'completed' then 'completed'
    when p_job.must_compensate then 'compensated'
    when p_job.parent_id is not null then (
      select 'compensated' from pgqueue.compensation where job_id in (p_job.id, p_job.parent_id) limit 1
    )
    when p_job.flow_id is null then null
    when p_job.state = 'cancelled' then 'flow'
    else (
      select 'flow' from pgqueue.flow_node
      where job_id = any (array(select unnest(parent_ids) from pgqueue.flow_node where job_id = p_job.id)) and outcome = 'cancelled'
      limit 1
    )
  end;
end $$;
