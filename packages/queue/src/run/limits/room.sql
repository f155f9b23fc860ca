-- How many more jobs a queue (`p_group` is '') or one of its groups may start now: null for any
-- number. If a pause or a rate limit leaves no room, `retry_at` says when it may.
-- A claim may ask this of thousands of groups, so it is one select that the planner folds into its caller.
create or replace function pgqueue.room(
  p_queue text, p_group text, p_limits jsonb, p_running integer, p_now timestamptz
) returns table (allowance integer, retry_at timestamptz)
language sql stable as $$
  select
    case when l.paused_until > p_now then 0 else least(l.concurrency - coalesce(p_running, 0), rate.starts_left) end,
    case when l.paused_until > p_now then l.paused_until else rate.retry_at end
  from pgqueue.limits_of(p_queue, p_group, p_limits) l
  cross join lateral (
    select
      min(w.max_starts - used.starts)::integer as starts_left,
      max(used.oldest + w.per_ms * interval '1 ms') filter (where used.starts >= w.max_starts) as retry_at
    from pgqueue.windows_of(p_queue, l.rate) w
    cross join lateral (
      select coalesce(newest.total - oldest.total + oldest.starts, 0) as starts, oldest.started_by as oldest
      from (select) one_row
      left join lateral (
        select started_by, starts, total from pgqueue.rate_bucket
        where queue = w.budget and group_key = p_group and started_by > p_now - w.per_ms * interval '1 ms'
        order by started_by limit 1
      ) oldest on true
      left join lateral (
        select total from pgqueue.rate_bucket
        where queue = w.budget and group_key = p_group and started_by >= oldest.started_by
        order by started_by desc limit 1
      ) newest on true
    ) used
    where l.rate is not null
  ) rate
$$;

-- A queue's pause, and its handler's limits with those set at run time over them, as one row or none.
-- It is written so that the planner folds it into its caller.
create or replace function pgqueue.queue_limits(p_queue text)
returns table (paused_until timestamptz, limits jsonb)
language sql stable as $$
  select paused_until, jsonb_strip_nulls(coalesce(declared -> 'limits', '{}') || overrides)
  from pgqueue.policy where queue = p_queue and group_key = ''
$$;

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
