-- The limits in force for a queue (`p_group` is '') or for one of its groups, as one row. `p_limits` are
-- the queue's. Like room, it is written so that the planner folds it into its caller.
create or replace function pgqueue.limits_of(p_queue text, p_group text, p_limits jsonb)
returns table (paused_until timestamptz, concurrency integer, rate jsonb)
language sql stable as $$
  select
    own.paused_until,
    (coalesce(own.overrides -> name.concurrency, p_limits -> name.concurrency) #>> '{}')::integer,
    nullif(coalesce(own.overrides -> name.rate, p_limits -> name.rate), 'null')
  from (
    select
      case p_group when '' then 'globalConcurrency' else 'groupConcurrency' end as concurrency,
      case p_group when '' then 'rateLimit' else 'groupRateLimit' end as rate
  ) name
  left join (
    select paused_until, overrides from pgqueue.policy
    where queue = p_queue and group_key = p_group
    offset 0
  ) own on true
  offset 0
$$;
