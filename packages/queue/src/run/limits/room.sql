-- How many more jobs a queue (`p_group` is '') or one of its groups may start now: null for any number.
-- If there is no room, `retry_at` says when to look again. A claim may ask this of thousands of groups,
-- so it is a single select that returns a table, which the planner inlines into its caller.
create or replace function pgqueue.room(p_queue text, p_group text, p_rules jsonb, p_now timestamptz)
returns table (allowance integer, retry_at timestamptz)
language sql stable as $$
  select
    case when l.paused_until > p_now then 0 else least(free.slots, l.rate_max - rate.starts) end,
    case
      when l.paused_until > p_now then l.paused_until
      when rate.starts >= l.rate_max then rate.oldest + l.rate_per
      -- A job's end normally wakes the queue. One that was claimed before the limit was set does not,
      -- so look again in a second.
      when free.slots <= 0 then p_now + interval '1 s'
    end
  from pgqueue.limits_of(p_queue, p_group, p_rules) l
  cross join lateral (
    select l.concurrency - coalesce((p_rules -> 'running' -> p_group)::integer, 0) as slots
  ) free
  cross join lateral (
    select coalesce(sum(starts), 0)::integer as starts, min(started_by) as oldest
    from pgqueue.rate_bucket
    where queue = p_queue and group_key = p_group and started_by > p_now - l.rate_per and starts > 0
  ) rate
$$;
