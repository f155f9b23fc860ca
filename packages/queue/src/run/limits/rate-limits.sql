-- The windows of a stored rate limit, which is one {max, per, name?} or a list of them.
--
-- `budget` is what rate_bucket has in its column `queue`. A queue's longest unnamed window counts under
-- the queue's own name, so its starts go on counting when `per` changes.
create or replace function pgqueue.windows_of(p_queue text, p_rate jsonb)
returns table (budget text, name text, max_starts integer, per_ms bigint)
language sql immutable as $$
  select
    case
      when name is not null then pgqueue.shared_budget(name, per)
      when per = max(per) filter (where name is null) over () then p_queue
      else p_queue || chr(31) || per::text
    end,
    name, max, per
  from jsonb_to_recordset(case jsonb_typeof(p_rate) when 'object' then '[]' || p_rate when 'array' then p_rate end)
    w (max integer, per bigint, name text)
$$;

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

-- Takes jobs that a process hands back unstarted off the rate limits that counted them.
create or replace function pgqueue.refund_starts(p_process integer, p_tickets bigint[], p_ids bigint[])
returns void
language plpgsql as $$
declare
  v_queues text[] := array(
    select distinct queue from pgqueue.claim
    where process_id = p_process and ticket = any (p_tickets) and start_by is not null
    order by queue
  );
begin
  if v_queues = '{}' then
    return;
  end if;
  -- Claims write the buckets in no fixed order, under these locks.
  begin
    perform pg_advisory_xact_lock(hashtext('pgqueue:queue'), hashtext(queue)) from unnest(v_queues) queue;
    perform pgqueue.lock_budgets(v_queues);
  exception when lock_not_available then
    -- A reader may hold them for long, and all of the process's outcomes wait behind this batch.
    -- Starts that stay counted only make the limit err on the slow side.
    return;
  end;

  perform pgqueue.count_starts(c.queue, unstarted.groups, l.limits, c.start_by, -1)
  from pgqueue.claim c
  cross join lateral (
    select array_agg(j.group_key) filter (where j.group_key <> '') || array_agg(''::text) as groups
    from pgqueue.job j
    where j.id = any (p_ids) and j.process_id = p_process and j.ticket = c.ticket
  ) unstarted
  left join pgqueue.queue_limits(c.queue) l on true
  where c.process_id = p_process and c.ticket = any (p_tickets) and c.start_by is not null;
end $$;

-- What stands in rate_bucket for one window of a named rate limit. The control character keeps it
-- apart from queues' names.
create or replace function pgqueue.shared_budget(p_name text, p_per_ms bigint) returns text
language sql immutable as $$
  select chr(31) || p_per_ms::text || ' ' || p_name
$$;

-- Notes the named windows among a queue's or a group's limits, so that every queue with one of
-- those names counts its starts in them.
create or replace function pgqueue.share_windows(p_queue text, p_limits jsonb) returns void
language plpgsql as $$
begin
  insert into pgqueue.shared_window (name, per_ms, queue)
  select distinct w.name, w.per_ms, p_queue
  from unnest(array['rateLimit', 'groupRateLimit']) kind, pgqueue.windows_of(p_queue, p_limits -> kind) w
  where w.name is not null
  order by 1, 2
  -- This locks a row that is there, which keeps prune_windows from it.
  on conflict (name, per_ms, queue) do update set queue = excluded.queue where false;
end $$;

-- Locks the named rate limits of these queues. The caller has taken the queues' own locks first.
create or replace function pgqueue.lock_budgets(p_queues text[]) returns void
language plpgsql as $$
begin
  perform pg_advisory_xact_lock(hashtext('pgqueue:budget'), key)
  from (
    select distinct hashtext(name) as key from pgqueue.shared_window where queue = any (p_queues) order by 1
  ) keys;
end $$;

-- The same for one queue, if whoever holds them ends soon; see try_queue_lock.
create or replace function pgqueue.try_budget_locks(p_queue text) returns boolean
language plpgsql set lock_timeout = '200ms' as $$
begin
  perform pgqueue.lock_budgets(array[p_queue]);
  return true;
exception when lock_not_available then
  return false;
end $$;
