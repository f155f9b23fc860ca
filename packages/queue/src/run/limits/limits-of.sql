-- The limits in force for a queue (`p_group` is '') or for one of its groups, as one row. It is a
-- single select that returns a table, because the planner inlines such a function into its caller.
create or replace function pgqueue.limits_of(p_queue text, p_group text, p_rules jsonb)
returns table (paused_until timestamptz, concurrency integer, rate_max integer, rate_per interval)
language sql stable as $$
  select
    paused_until, (concurrency #>> '{}')::integer,
    (rate ->> 'max')::integer, (rate ->> 'per')::bigint * interval '1 ms'
  from (
    select
      own.paused_until,
      coalesce(own.overrides -> name.concurrency, p_rules -> 'limits' -> name.concurrency) as concurrency,
      coalesce(own.overrides -> name.rate, p_rules -> 'limits' -> name.rate) as rate
    from (
      select
        case p_group when '' then 'globalConcurrency' else 'groupConcurrency' end as concurrency,
        case p_group when '' then 'rateLimit' else 'groupRateLimit' end as rate
    ) name
    left join (
      select paused_until, overrides from pgqueue.policy
      where queue = p_queue and group_key = p_group
      -- `offset 0` keeps this one look-up by primary key, whatever join the caller's plan would prefer.
      offset 0
    ) own on true
    -- This `offset 0` keeps the planner from copying the expressions above into each of their uses.
    offset 0
  ) in_force
$$;
