-- Forgets the windows of named rate limits that their queue has stopped stating.
create or replace function pgqueue.prune_windows() returns void
language plpgsql as $$
declare
  v_locked tid[] := array(
    select ctid from pgqueue.shared_window s where not pgqueue.is_stated(s) for update skip locked
  );
begin
  -- The policies are read again after the lock, so a change that states a window is seen or waits.
  delete from pgqueue.shared_window s where ctid = any (v_locked) and not pgqueue.is_stated(s);
end $$;

-- Whether the limits of a window's queue, or of one of its groups, have that window.
create or replace function pgqueue.is_stated(p_window pgqueue.shared_window) returns boolean
language plpgsql stable as $$
begin
  return exists (
    select from pgqueue.policy p,
      lateral (values (p.declared -> 'limits'), (p.overrides)) stated (limits),
      unnest(array['rateLimit', 'groupRateLimit']) kind,
      pgqueue.windows_of(p.queue, stated.limits -> kind) w
    where p.queue = p_window.queue and w.name = p_window.name and w.per_ms = p_window.per_ms
  );
end $$;
