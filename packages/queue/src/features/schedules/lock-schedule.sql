-- Locks a schedule's row against firing, and returns it. Its name is null if there is none. A decorator's
-- schedule is stored first if no process has run sync_schedules for it yet. That function is not called
-- here, because a caller's transaction would keep its lock, and no process could start meanwhile.
create or replace function pgqueue.lock_schedule(p_name text) returns pgqueue.schedule
language plpgsql as $$
declare
  v_schedule pgqueue.schedule;
begin
  perform pgqueue.store_schedule(name, definition, true)
  from pgqueue.schedule_changes() where name = p_name and action = 'store';
  select * into v_schedule from pgqueue.schedule where name = p_name for update;
  return v_schedule;
end $$;
