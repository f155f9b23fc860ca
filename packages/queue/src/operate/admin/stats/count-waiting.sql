-- Counts a queue's waiting jobs by state, each up to `p_cap`. Each state reads index ranges of its own,
-- so a few ready jobs are counted exactly beside millions of scheduled ones. The counts need no order:
-- each `order by` is there to make the planner choose the index that has it. `blocked` is null if so
-- many lines lack a head that their first jobs cannot be told from the rest. The counts of states that
-- are not in `p_states` mean nothing.
create or replace function pgqueue.count_waiting(
  p_queue text, p_now timestamptz, p_cap integer, p_states text[] default '{ready,scheduled,blocked}',
  out ready bigint, out scheduled bigint, out blocked bigint, out ready_since timestamptz
)
language plpgsql stable as $$
declare
  c_hash constant bigint := pgqueue.hash_of(p_queue);
  v_priorities smallint[];
  v_front timestamptz;
  v_firsts record;
  -- Those with a timeout wait among the scheduled jobs.
  v_parked bigint := (select count(*) from pgqueue.parked_jobs(p_queue, 0, p_cap));
begin
  select array_agg(distinct f.priority), min(f.run_at) filter (where f.run_at <= p_now)
  into v_priorities, v_front
  from pgqueue.lane_fronts(p_queue) f;

  select count(*), least(min(run_at), v_front) into ready, ready_since
  from (
    select due.run_at from unnest(array['timer', 'suspect']) g (gate)
    cross join lateral (
      select run_at from pgqueue.job
      where queue = p_queue and gate = g.gate and run_at <= p_now and process_id is null
      order by run_at limit p_cap
    ) due
    union all
    select due.run_at from unnest(v_priorities) p (priority)
    cross join lateral (
      (
        select run_at from pgqueue.job
        where queue_hash = c_hash and queue = p_queue
          and priority = p.priority and group_key = '' and run_at <= p_now
          and gate is null and process_id is null
        order by run_at limit p_cap
      ) union all (
        select run_at from pgqueue.job
        where queue_hash = c_hash and queue = p_queue
          and priority = p.priority and group_key > ''
          and gate is null and process_id is null
        order by group_key limit p_cap
      )
    ) due
    limit case when 'ready' = any (p_states) then p_cap else 0 end
  ) counted;

  select count(*) filter (where parked is not true) into scheduled
  from (
    select later.parked from unnest(array['timer', 'suspect']) g (gate)
    cross join lateral (
      select parked from pgqueue.job where queue = p_queue and gate = g.gate and run_at > p_now
      order by run_at limit p_cap + v_parked
    ) later
    union all
    select later.parked from unnest(v_priorities) p (priority)
    cross join lateral (
      select parked from pgqueue.job
      where queue_hash = c_hash and queue = p_queue
        and priority = p.priority and group_key = '' and run_at > p_now
        and gate is null
      order by run_at limit p_cap + v_parked
    ) later
    limit case when 'scheduled' = any (p_states) then p_cap + v_parked else 0 end
  ) counted;

  -- The first job of an ordering key keeps its gate until a claim, but it waits for no other job.
  select
    count(*) as total, count(*) filter (where run_at <= p_now) as due,
    min(run_at) filter (where run_at <= p_now) as since
  into v_firsts
  from pgqueue.line_fronts(p_queue, p_now, 2 * p_cap);
  ready := least(p_cap, ready + v_firsts.due);
  scheduled := least(p_cap, scheduled + v_firsts.total - v_firsts.due);
  ready_since := least(ready_since, v_firsts.since);
  if v_firsts.total = 2 * p_cap then
    return;
  end if;

  select least(p_cap, count(*) - v_firsts.total + v_parked) into blocked
  from (
    select from unnest(array['flow', 'key', 'order']) g (gate)
    cross join lateral (
      select from pgqueue.job where queue = p_queue and gate = g.gate
      order by run_at limit p_cap + v_firsts.total
    ) held
    limit case when 'blocked' = any (p_states) then p_cap + v_firsts.total else 0 end
  ) counted;
end $$;

-- The due times and groups of a queue's jobs that are first in their ordering key's line and that no
-- claim has admitted yet, up to `p_limit`. Each such line has a hint. With no worker, hints pile up
-- without end, so this looks into the lines of the longest due jobs, and then into those hinted last.
create or replace function pgqueue.line_fronts(p_queue text, p_now timestamptz, p_limit integer)
returns table (run_at timestamptz, group_key text)
language plpgsql stable as $$
#variable_conflict use_column
declare
  c_most_hinted constant integer := 60000;
  v_due bigint[];
begin
  if not exists (select from pgqueue.order_hint where queue = p_queue) then
    return;
  end if;
  v_due := array(
    select line from (
      select line, run_at from pgqueue.job
      where queue = p_queue and gate = 'order' and run_at <= p_now
      order by run_at limit p_limit
    ) due
    group by line order by min(run_at)
  );

  return query
  select front.run_at, front.group_key::text
  from (
    select unnest(v_due)
    union all (
      select line from (
        select unnest(lines) as line
        from (select lines from pgqueue.order_hint where queue = p_queue order by id desc) newest
        limit c_most_hinted
      ) hinted
      except select unnest(v_due)
    )
  ) l (line)
  cross join lateral (
    select queue, gate, run_at, group_key from pgqueue.job j where j.line = l.line order by j.line_place limit 1
  ) front
  where front.gate = 'order' and front.queue = p_queue
  limit p_limit;
end $$;

-- The due job that has waited longest behind its ordering key, as one row or none. It reads only the front
-- of one index. Debounced jobs are behind the same gate, so it looks past a few of those.
create or replace function pgqueue.slowest_line(p_queue text)
returns table (lag_ms bigint, ordering_key text, group_key text, line bigint)
language plpgsql stable as $$
#variable_conflict use_column
begin
  return query
  select pgqueue.epoch_ms(statement_timestamp()) - pgqueue.epoch_ms(run_at), ordering_key::text, group_key::text, line
  from (
    select ordering_key, group_key, run_at, line, line_place from pgqueue.job
    where queue = p_queue and gate = 'order' and run_at <= statement_timestamp() order by run_at limit 100
  ) oldest
  where ordering_key is not null and line_place > pgqueue.first_place(line)
  limit 1;
end $$;
