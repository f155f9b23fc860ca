-- Pauses or resumes a schedule. Returns whether that changed anything, or null if there is none.
-- A paused one is due at infinity. A resumed one starts from now, so the ticks of its pause get no jobs.
create or replace function pgqueue.pause_schedule(p_name text, p_paused boolean) returns json
language plpgsql :pinned_plans as $$
declare
  v_schedule pgqueue.schedule := pgqueue.lock_schedule(p_name);
begin
  if v_schedule.name is null then
    return null;
  end if;
  update pgqueue.schedule set due_at = case
    when p_paused then 'infinity'
    else greatest(date_trunc('milliseconds', clock_timestamp()), last_tick) + interval '1 ms'
  end
  where name = p_name and isfinite(due_at) = p_paused;
  if not found then
    return 'false';
  end if;
  perform pg_notify('pgqueue:schedule', '');
  return 'true';
end $$;
