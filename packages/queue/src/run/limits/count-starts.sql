-- Counts locked jobs against their queue's and groups' rate limits, as if they started at the last
-- moment they may. That keeps the limit true in every window. Returns whether any limit applied.
create or replace function pgqueue.count_starts(
  p_queue text, p_tids tid[], p_rules jsonb, p_start_by timestamptz
) returns boolean
language plpgsql as $$
begin
  insert into pgqueue.rate_bucket as b (queue, group_key, started_by, starts, expires_at)
  select p_queue, taken.group_key, bucket.ends_at, taken.starts, bucket.ends_at + limits.rate_per
  from (
    select coalesce(group_key, '') as group_key, count(*) as starts
    from pgqueue.job where ctid = any (p_tids)
    -- The rollup adds the queue's total, as the group ''. `having` drops the count of ungrouped jobs,
    -- which would have the same name; `is distinct from` keeps the total, whose group_key is null.
    group by rollup (job.group_key)
    having job.group_key is distinct from ''
  ) taken
  cross join lateral pgqueue.limits_of(p_queue, taken.group_key, p_rules) limits
  cross join lateral (
    select date_bin(limits.rate_per / 100, p_start_by, 'epoch') + limits.rate_per / 100 as ends_at
  ) bucket
  where limits.rate_max is not null
  on conflict (queue, group_key, started_by) do update set starts = b.starts + excluded.starts;
  return found;
end $$;
