-- Adds `p_each` starts for each of `p_groups` to that group's rate limits, or with '' to the queue's.
-- They count as if they came at the last moment they may, which keeps the limit true in every window.
-- Returns whether any limit applied.
create or replace function pgqueue.count_starts(
  p_queue text, p_groups text[], p_limits jsonb, p_start_by timestamptz, p_each integer
) returns boolean
language plpgsql as $$
begin
  insert into pgqueue.rate_bucket as b (queue, group_key, started_by, starts, expires_at)
  select w.budget, taken.group_key, bucket.ends_at, taken.starts, bucket.ends_at + w.per
  from (select group_key, p_each * count(*) as starts from unnest(p_groups) group_key group by group_key) taken
  cross join lateral pgqueue.limits_of(p_queue, taken.group_key, p_limits) limits
  cross join lateral (
    select distinct
      coalesce(pgqueue.shared_budget(own.name, shared.per_ms), own.budget) as budget,
      coalesce(shared.per_ms, own.per_ms) * interval '1 ms' as per
    from pgqueue.windows_of(p_queue, limits.rate) own
    left join lateral (
      select per_ms from pgqueue.shared_window where name = own.name offset 0
    ) shared on true
  ) w
  cross join lateral (select date_bin(w.per / 100, p_start_by, 'epoch') + w.per / 100 as ends_at) bucket
  -- Starts can only be taken back from the bucket that counted them.
  where p_each > 0 or exists (
    select from pgqueue.rate_bucket
    where queue = w.budget and group_key = taken.group_key and started_by = bucket.ends_at
    offset 0
  )
  on conflict (queue, group_key, started_by) do update set starts = greatest(0, b.starts + excluded.starts);
  return found;
end $$;
