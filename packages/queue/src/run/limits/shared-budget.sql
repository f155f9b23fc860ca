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
