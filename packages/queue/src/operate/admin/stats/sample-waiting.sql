-- These queues' waiting jobs in a sample of `p_percent`, as {queue: {ready, scheduled, blocked, since, is_thinned}}.
-- The sample is always of the same pages, which keeps it steady and cached. If it has more jobs whose
-- state takes a look into their line than `p_most_lookups`, it is thinned: each of about that many
-- stands for several.
create or replace function pgqueue.sample_waiting(p_queues text[], p_percent real, p_most_lookups integer default null)
returns jsonb
language plpgsql stable as $$
declare
  -- Telling a line's first job from the rest is costly, and matters only if many await a claim.
  v_many_fronts text[] := array(
    select name from unnest(p_queues) name
    where (select count(*) from pgqueue.line_fronts(name, statement_timestamp(), 500)) = 500
  );
  v_stride integer := 1;
begin
  if p_most_lookups is not null and cardinality(v_many_fronts) > 0 then
    select 1 + count(*) / p_most_lookups into v_stride
    from pgqueue.job tablesample system (p_percent) repeatable (0)
    where gate = 'order' and queue = any (v_many_fronts);
  end if;
  return (
    select coalesce(jsonb_object_agg(queue, to_jsonb(counted)), '{}')
    from (
      select queue,
        coalesce(sum(weight) filter (where state = 'ready'), 0) as ready,
        coalesce(sum(weight) filter (where state = 'scheduled'), 0) as scheduled,
        coalesce(sum(weight) filter (where state = 'blocked'), 0) as blocked,
        min(run_at) filter (where state = 'ready') as since,
        v_stride > 1 and queue = any (v_many_fronts) as is_thinned
      from (
        select queue, run_at, weight,
          case when gate = 'order' and queue <> all (v_many_fronts) then 'blocked' else pgqueue.state_of(j) end as state
        from pgqueue.job j tablesample system (p_percent) repeatable (0)
        cross join lateral (
          select case when gate = 'order' and queue = any (v_many_fronts) then v_stride else 1 end
        ) stands_for (weight)
        -- Ids are hashed, since keys often repeat in a cycle.
        where queue = any (p_queues) and hashint8(id) % weight = 0
        -- `offset 0` keeps the planner from copying the expressions above into each aggregate that uses
        -- them.
        offset 0
      ) sampled
      group by queue
    ) counted
  );
end $$;
