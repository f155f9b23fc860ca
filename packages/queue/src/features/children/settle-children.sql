-- Tells their parents how children have ended. `p_ended` is as for after_end. A child that is retried by hand
-- counts only once.
create or replace function pgqueue.settle_children(p_ended jsonb) returns void
language plpgsql as $$
declare
  v_step record;
  v_parent_ids bigint[];
begin
  for v_step in
    with ended as (
      select * from jsonb_to_recordset(p_ended)
        as e (id bigint, parent_id bigint, parent_step text, state text, result jsonb, error text, tags text[])
      -- `offset 0` keeps this a look-up by key. The step is gone if its parent is.
      where exists (select from pgqueue.step where job_id = e.parent_id and name = e.parent_step offset 0)
    ), stored as (
      insert into pgqueue.child_outcome (parent_id, job_id, state, result, error, tags)
      select
        parent_id, id, state, case when state = 'completed' then pgqueue.result_of(result) end,
        case state when 'completed' then result ->> 'error' when 'dead' then error end, tags
      from ended
      on conflict (parent_id, job_id) do update set result = excluded.result, has_completed_since = true
      where excluded.state = 'completed'
      returning job_id, has_completed_since
    )
    select
      parent_id as id, parent_step as name, count(*) filter (where is_first and state = 'completed') as completed,
      count(*) filter (where is_first and state = 'dead') as dead,
      count(*) filter (where is_first and state = 'cancelled') as cancelled
    -- As a column, this is one hashed look-up for each child, whatever the planner's estimates.
    from (select *, id in (select job_id from stored where has_completed_since is null) as is_first from ended) marked
    group by parent_id, parent_step
  loop
    perform pgqueue.add_to_counts(v_step.id, v_step.name, v_step.completed, v_step.dead, v_step.cancelled);
    v_parent_ids := v_parent_ids || v_step.id;
    continue when v_step.dead + v_step.cancelled = 0;
    -- Only the first failures cancel the rest, whose own ends come here too.
    perform pgqueue.cancel_or_hint(pgqueue.child_ids_of(v_step.id, v_step.name))
    from pgqueue.child_count where parent_id = v_step.id and step = v_step.name
    having bool_or(fails_fast) and sum(dead + cancelled) = v_step.dead + v_step.cancelled;
  end loop;
  perform pgqueue.tell_parents(v_parent_ids);
end $$;

-- For jobs whose compensations have just ended, in whatever way: their parents may go on.
create or replace function pgqueue.settle_undone_children(p_ids bigint[]) returns void
language plpgsql strict as $$
declare
  v_child record;
  v_parent_ids bigint[];
begin
  for v_child in
    update pgqueue.compensation set parent_id = null from (
      select job_id, parent_id from pgqueue.compensation where job_id = any (p_ids) and parent_id is not null
    ) undone (id, counted_by)
    where job_id = any (p_ids) and job_id = undone.id
    returning counted_by, parent_step
  loop
    perform pgqueue.add_to_counts(v_child.counted_by, v_child.parent_step, p_undoing => -1);
    v_parent_ids := v_parent_ids || v_child.counted_by;
  end loop;
  perform pgqueue.tell_parents(v_parent_ids);
end $$;

create or replace function pgqueue.tell_parents(p_ids bigint[]) returns void
language plpgsql strict as $$
begin
  -- Watched or not: a parent need not be locked here, so a watch may begin before this commits.
  perform pgqueue.resume_jobs(array(select distinct unnest(p_ids)), false), pgqueue.announce(p_ids);
end $$;

-- Adds to the counts of a step's children, and to those of all its job's.
create or replace function pgqueue.add_to_counts(
  p_id bigint, p_step text, p_completed bigint default 0, p_dead bigint default 0, p_cancelled bigint default 0,
  p_undoing bigint default 0
) returns void
language plpgsql as $$
begin
  perform pgqueue.add_to_row(p_id, step, 0, p_completed, p_dead, p_cancelled, p_undoing) from unnest(array[p_step, '']) step;
end $$;

-- Counts are the sums of their rows. This adds to any row that is not locked, and else to a new one. So
-- children never wait for each other, and a step has only a few rows.
create or replace function pgqueue.add_to_row(
  p_id bigint, p_step text, p_total bigint, p_completed bigint, p_dead bigint, p_cancelled bigint, p_undoing bigint
) returns void
language plpgsql as $$
begin
  update pgqueue.child_count set
    total = total + p_total, completed = completed + p_completed, dead = dead + p_dead, cancelled = cancelled + p_cancelled,
    undoing = undoing + p_undoing, counted_at = clock_timestamp(), has_news = p_step <> ''
  where parent_id = p_id and step = p_step and id = (
    select id from pgqueue.child_count
    -- Above READ COMMITTED, locking a row that has changed would fail the transaction.
    where parent_id = p_id and step = p_step and current_setting('transaction_isolation') = 'read committed'
    limit 1 for no key update skip locked
  );
  if not found then
    insert into pgqueue.child_count (parent_id, step, total, completed, dead, cancelled, undoing, has_news)
    select p_id, p_step, p_total, p_completed, p_dead, p_cancelled, p_undoing, p_step <> ''
    where exists (select from pgqueue.child_count where parent_id = p_id and step = p_step);
  end if;
end $$;

-- Has locked children that were retried by hand count as unfinished again.
create or replace function pgqueue.reopen_children(p_ids bigint[]) returns void
language plpgsql strict as $$
declare
  v_child record;
begin
  for v_child in
    delete from pgqueue.child_outcome o using pgqueue.job child
    where child.id = any (p_ids) and (o.parent_id, o.job_id) = (child.parent_id, child.id)
    returning o.parent_id, child.parent_step, o.state
  loop
    perform pgqueue.add_to_counts(
      v_child.parent_id, v_child.parent_step, 0, -(v_child.state = 'dead')::integer, -(v_child.state = 'cancelled')::integer
    );
  end loop;
end $$;

-- The ids of these jobs' children.
create or replace function pgqueue.children_of(p_ids bigint[]) returns bigint[]
language plpgsql stable strict as $$
begin
  return (select array_agg(child_id) from pgqueue.step, unnest(child_ids) child_id where job_id = any (p_ids));
end $$;

-- Whether any of a job's children has not ended, or is being compensated.
create or replace function pgqueue.has_busy_children(p_id bigint) returns boolean
language plpgsql stable as $$
begin
  return exists (select from pgqueue.child_totals(p_id) where total - completed - dead - cancelled + undoing > 0);
end $$;

-- For jobs that are undone: cancels their descendants, and keeps those that have ended from being retried.
create or replace function pgqueue.stop_descendants(p_ids bigint[]) returns void
language plpgsql strict as $$
declare
  v_ids bigint[] := pgqueue.children_of(p_ids);
begin
  while v_ids is not null loop
    -- This waits for a retry that is under way, whose job is then cancelled.
    perform from pgqueue.ended_job where id = any (v_ids) and state <> 'completed' and must_compensate is null for update;
    perform pgqueue.cancel_or_hint(v_ids);
    update pgqueue.ended_job set must_compensate = true
    where id = any (v_ids) and state <> 'completed' and must_compensate is null;
    v_ids := pgqueue.children_of(v_ids);
  end loop;
end $$;
