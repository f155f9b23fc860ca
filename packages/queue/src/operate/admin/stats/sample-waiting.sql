-- These queues' waiting jobs in a sample of `p_percent`, as {queue: {ready, scheduled, blocked, since}}.
-- The sample is always of the same pages, which keeps it steady and cached.
create or replace function pgqueue.sample_waiting(p_queues text[], p_percent real) returns jsonb
language plpgsql stable as $$
declare
  -- Telling a line's first job from the rest is costly, and matters only if many await a claim.
  v_many_fronts text[] := array(
    select name from unnest(p_queues) name
    where (select count(*) from pgqueue.line_fronts(name, statement_timestamp(), 500)) = 500
  );
begin
  return (
    select coalesce(jsonb_object_agg(queue, to_jsonb(counted)), '{}')
    from (
      select queue,
        count(*) filter (where state = 'ready') as ready,
        count(*) filter (where state = 'scheduled') as scheduled,
        count(*) filter (where state = 'blocked') as blocked,
        min(run_at) filter (where state = 'ready') as since
      from (
        select queue, run_at,
          case when gate = 'order' and queue <> all (v_many_fronts) then 'blocked' else pgqueue.state_of(j) end as state
        from pgqueue.job j tablesample system (p_percent) repeatable (0)
        where queue = any (p_queues)
        -- `offset 0` keeps the planner from copying the expressions above into each aggregate that uses
        -- them.
        offset 0
      ) sampled
      group by queue
    ) counted
  );
end $$;
