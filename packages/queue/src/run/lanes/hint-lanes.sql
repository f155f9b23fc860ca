-- Tells the claims of their queues about grouped jobs that have begun to wait. Whatever leaves a
-- grouped job with no gate, or with the gate 'timer', calls this or hint_drafts in its transaction.
create or replace function pgqueue.hint_lanes(p_ids bigint[]) returns void
language plpgsql strict as $$
begin
  perform pgqueue.add_lane_hints(
    array_agg(queue), array_agg(group_key), array_agg(priority), array_agg(run_at), array_agg(gate)
  )
  -- `offset 0` keeps the planner on the primary key.
  from (select queue, group_key, priority, run_at, gate from pgqueue.job where id = any (p_ids) offset 0) j
  where group_key <> '';
end $$;

-- The same for the jobs of an enqueue. It reads no table, which would make serializable
-- transactions fail each other. A hint for a job that turned out a duplicate does no harm.
create or replace function pgqueue.hint_drafts(p_queue text, p_options jsonb, p_now timestamptz) returns void
language plpgsql as $$
begin
  perform pgqueue.add_lane_hints(
    array_agg(queue), array_agg(group_key), array_agg(priority), array_agg(run_at),
    array_agg(pgqueue.gate_for(group_key, run_at, p_now))
  )
  from pgqueue.drafts_of(p_queue, null, p_options, null, p_now)
  where group_key <> '' and ordering_key is null and not is_blocked;
end $$;

-- Writes one hint for each queue. The arrays run in parallel.
create or replace function pgqueue.add_lane_hints(
  p_queues text[], p_groups text[], p_priorities smallint[], p_run_ats timestamptz[], p_gates text[]
) returns void
language plpgsql strict as $$
begin
  insert into pgqueue.lane_hint (queue, groups, priorities, run_ats, timer_at)
  select
    queue,
    array_agg(group_key) filter (where gate is null),
    array_agg(priority) filter (where gate is null),
    array_agg(run_at) filter (where gate is null),
    min(run_at) filter (where gate = 'timer')
  from (
    select queue, group_key, priority, gate, min(run_at) as run_at
    from unnest(p_queues, p_groups, p_priorities, p_run_ats, p_gates) j (queue, group_key, priority, run_at, gate)
    where gate is null or gate = 'timer'
    group by queue, group_key, priority, gate
  ) lanes
  group by queue;
end $$;
