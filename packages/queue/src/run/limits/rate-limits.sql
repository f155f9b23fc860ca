-- A budget's starts are a ledger in rate_bucket, with a row for each claim and a running total. The starts
-- in any window are then the difference of two rows, so the windows may change at any time. Claims
-- only append: a row that each of them rewrote would get slower with every version that an old snapshot keeps.

-- The windows of a stored rate limit, which is one {max, per, name?} or a list of them. `budget` is what
-- rate_bucket has in its column `queue`. The control character keeps a name apart from the queues'.
create or replace function pgqueue.windows_of(p_queue text, p_rate jsonb)
returns table (budget text, name text, max_starts integer, per_ms bigint)
language sql immutable as $$
  select coalesce(chr(31) || name, p_queue), name, max, per
  from jsonb_to_recordset(case jsonb_typeof(p_rate) when 'object' then '[]' || p_rate when 'array' then p_rate end)
    w (max integer, per bigint, name text)
$$;

-- The budgets in which the starts of a queue (`p_group` is '') or of one of its groups count, each with
-- the longest window that reads it. It is written so that the planner folds it into its caller.
create or replace function pgqueue.budgets_of(p_queue text, p_group text, p_limits jsonb)
returns table (budget text, longest interval)
language sql stable as $$
  select w.budget, interval '1 ms' * max(greatest(
    w.per_ms, (select max(s.per_ms) from pgqueue.shared_window s where s.name = w.name)
  ))
  from pgqueue.limits_of(p_queue, p_group, p_limits) l, pgqueue.windows_of(p_queue, l.rate) w
  group by w.budget
$$;

-- Adds `p_each` starts for each of `p_groups` to that group's rate limits, or with '' to the queue's.
-- They count as if they came at the last moment they may, which keeps the limit true in every window.
-- Returns whether any limit applied.
create or replace function pgqueue.count_starts(
  p_queue text, p_groups text[], p_limits jsonb, p_start_by timestamptz, p_each integer
) returns boolean
language plpgsql as $$
declare
  v_counted record;
begin
  with counted as (
    select
      w.budget, w.longest, taken.group_key, taken.starts, coalesce(newest.total, 0) + taken.starts as total,
      newest.started_by as last_by, greatest(p_start_by, newest.started_by) as started_by
    from (select group_key, p_each * count(*) as starts from unnest(p_groups) group_key group by group_key) taken
    cross join lateral pgqueue.budgets_of(p_queue, taken.group_key, p_limits) w
    left join lateral (
      select started_by, total from pgqueue.rate_bucket where queue = w.budget and group_key = taken.group_key
      order by started_by desc limit 1
    ) newest on true
  ), stored as (
    insert into pgqueue.rate_bucket as b (queue, group_key, started_by, starts, total, expires_at)
    select budget, group_key, started_by, starts, total, started_by + longest from counted
    on conflict (queue, group_key, started_by) do update set
      starts = b.starts + excluded.starts, total = excluded.total, expires_at = excluded.expires_at
  )
  select count(*) as budgets, count(pgqueue.merge_old_starts(budget, group_key, last_by, started_by))
    filter (where longest > interval '1000 s' and last_by < date_bin('10 s', started_by, 'epoch'))
  into v_counted from counted;
  return v_counted.budgets > 0;
end $$;

-- Keeps the ledger of a long window small: rows that have turned 1000 s old between two claims become one
-- for each 10 s. A start then counts for at most 1% longer in any window that still holds it.
create or replace function pgqueue.merge_old_starts(
  p_budget text, p_group text, p_last_claim timestamptz, p_this_claim timestamptz
) returns void
language plpgsql as $$
declare
  c_from constant timestamptz := date_bin('10 s', p_last_claim, 'epoch') - interval '1010 s';
  c_until constant timestamptz := date_bin('10 s', p_this_claim, 'epoch') - interval '1010 s';
begin
  with old as (
    select
      ctid as tid, started_by < max(started_by) over bin as is_absorbed, count(*) over bin > 1 as is_merged,
      sum(starts) over bin as starts
    from pgqueue.rate_bucket
    where queue = p_budget and group_key = p_group and started_by >= c_from and started_by < c_until
    window bin as (partition by date_bin('10 s', started_by, 'epoch'))
  ), absorbed as (
    delete from pgqueue.rate_bucket where ctid = any (array(select tid from old where is_absorbed))
  )
  update pgqueue.rate_bucket b set starts = old.starts from old
  where b.ctid = old.tid and old.is_merged and not old.is_absorbed;
end $$;

-- Takes jobs that a process hands back unstarted off the rate limits that counted them.
create or replace function pgqueue.refund_starts(p_process integer, p_tickets bigint[], p_ids bigint[])
returns void
language plpgsql as $$
declare
  c_claims constant pgqueue.claim[] := array(
    select own.c from (select distinct unnest(p_tickets)) given (ticket), lateral (
      select c from pgqueue.claim c where process_id = p_process and ticket = given.ticket and start_by is not null
      offset 0
    ) own
  );
  v_queues text[] := array(select distinct queue from unnest(c_claims) order by queue);
  v_refund record;
begin
  if v_queues = '{}' then
    return;
  end if;
  -- Claims write the ledgers in no fixed order, under these locks.
  begin
    perform pg_advisory_xact_lock(hashtext('pgqueue:queue'), hashtext(queue)) from unnest(v_queues) queue;
    perform pgqueue.lock_budgets(v_queues);
  exception when lock_not_available then
    -- A reader may hold them for long, and all of the process's outcomes wait behind this batch.
    -- Starts that stay counted only make the limit err on the slow side.
    return;
  end;

  -- A claim's starts are in the first row from its `start_by` on, or in a later one. So the first may go
  -- below zero, and a window that has only the later one errs on the slow side.
  for v_refund in
    select w.budget, unstarted.group_key, c.start_by, unstarted.jobs
    from unnest(c_claims) c
    cross join lateral (
      select counted.group_key, count(*) as jobs
      from pgqueue.job j, lateral (select j.group_key union select '') counted
      where j.id = any (p_ids) and j.process_id = p_process and j.ticket = c.ticket
      group by counted.group_key
    ) unstarted
    left join pgqueue.queue_limits(c.queue) l on true
    cross join lateral pgqueue.budgets_of(c.queue, unstarted.group_key, l.limits) w
    where c.start_by > clock_timestamp() - w.longest
  loop
    update pgqueue.rate_bucket b set
      total = total - v_refund.jobs,
      starts = starts - case when started_by = first.counted_at then v_refund.jobs else 0 end
    from (
      select min(started_by) as counted_at from pgqueue.rate_bucket
      where queue = v_refund.budget and group_key = v_refund.group_key and started_by >= v_refund.start_by
    ) first
    where queue = v_refund.budget and group_key = v_refund.group_key and started_by >= v_refund.start_by;
  end loop;
end $$;

-- Notes the named windows among a queue's or a group's limits, so that every queue with one of
-- those names takes its lock, and keeps its starts for the longest of them.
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
