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
      select coalesce(sum(starts), 0) as starts, min(started_by) as oldest
      from pgqueue.rate_bucket
      where queue = w.budget and group_key = p_group
        and started_by > p_now - w.per_ms * interval '1 ms' and starts > 0
    ) used
    where l.rate is not null
  ) rate
$$;
