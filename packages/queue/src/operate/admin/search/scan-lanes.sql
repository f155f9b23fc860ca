-- A queue's next waiting jobs that are behind no gate, lane by lane. It leaves out the ranges that
-- hold none of `p_states` or of `p_group`. `p_after` is a sort key; see scan_jobs.
create or replace function pgqueue.scan_lanes(
  p_queue text, p_states text[], p_group text, p_after jsonb, p_limit integer
) returns setof pgqueue.job
language plpgsql stable as $$
declare
  c_hash constant bigint := pgqueue.hash_of(p_queue);
  -- A grouped job is in its lane only once it is due.
  c_wants_groups constant boolean := 'ready' = any (p_states);
  v_lane text := coalesce(p_group, '');
  v_from timestamptz := case when 'ready' = any (p_states) then '-infinity' else statement_timestamp() end;
  v_to timestamptz := case when 'scheduled' = any (p_states) then 'infinity' else statement_timestamp() end;
  v_priority integer := coalesce((p_after ->> 'priority')::integer, -32768);
  v_group text collate "C" := coalesce(p_after ->> 'group', v_lane);
  v_at timestamptz := coalesce(pgqueue.from_micros((p_after ->> 'at')::bigint), v_from);
  v_id bigint := coalesce((p_after ->> 'id')::bigint, 0);
  v_left integer := p_limit;
  v_found integer;
begin
  while v_left > 0 and v_priority is not null loop
    if v_group = '' then
      return query
        select * from pgqueue.job
        where queue_hash = c_hash and queue = p_queue and priority = v_priority and group_key = ''
          and (run_at, id) > (v_at, v_id) and run_at <= v_to and gate is null and process_id is null
        order by run_at, id
        limit v_left;
      get diagnostics v_found = row_count;
      v_left := v_left - v_found;
    end if;

    if c_wants_groups then
      return query
        select * from pgqueue.job
        where queue_hash = c_hash and queue = p_queue and priority = v_priority and group_key > ''
          and (group_key, run_at, id) > (v_group, v_at, v_id)
          and group_key <= coalesce(p_group, (select * from pgqueue.last_group(p_queue, v_priority)))
          and gate is null and process_id is null
        order by group_key, run_at, id
        limit v_left;
      get diagnostics v_found = row_count;
      v_left := v_left - v_found;
    end if;

    select priority, v_lane, v_from, 0 into v_priority, v_group, v_at, v_id
    from pgqueue.first_priority(p_queue, v_priority, 32768);
  end loop;
end $$;

-- The most urgent priority in a range at which a queue has jobs waiting in a lane, as one row. It is a
-- single select that returns a table, because the planner inlines such a function into its caller. Each
-- half repeats the predicate of one partial index, job_ready or job_grouped, so that it can use it.
create or replace function pgqueue.first_priority(p_queue text, p_after integer, p_before integer)
returns table (priority smallint)
language sql stable as $$
  select least((
    select priority from pgqueue.job
    where queue_hash = pgqueue.hash_of(p_queue) and queue = p_queue and group_key = ''
      and priority > p_after and priority < p_before and gate is null and process_id is null
    order by priority
    limit 1
  ), (
    select priority from pgqueue.job
    where queue_hash = pgqueue.hash_of(p_queue) and queue = p_queue and group_key > ''
      and priority > p_after and priority < p_before and gate is null and process_id is null
    order by priority
    limit 1
  ))
$$;

-- The last by name of the groups that have jobs waiting at one priority, as one row or none. It is a
-- single select that returns a table, because the planner inlines such a function into its caller.
create or replace function pgqueue.last_group(p_queue text, p_priority integer)
returns table (group_key text)
language sql stable as $$
  select group_key from pgqueue.job
  where queue_hash = pgqueue.hash_of(p_queue) and queue = p_queue and priority = p_priority
    and group_key > '' and gate is null and process_id is null
  order by group_key desc
  limit 1
$$;
