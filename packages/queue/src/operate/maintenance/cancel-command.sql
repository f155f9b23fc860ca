-- Cancels the running statement whose text is `p_command`: at once, or with `p_after_ms` only if it
-- has waited that long for a lock or an old snapshot. Says 'cancelled', 'running' or 'absent'.
create or replace function pgqueue.cancel_command(p_command text, p_after_ms integer) returns text
language plpgsql as $$
declare
  v_pid integer := (
    select min(pid) from pg_stat_activity
    where query = p_command and state = 'active' and backend_type = 'client backend'
  );
begin
  if v_pid is null then
    return 'absent';
  end if;
  if p_after_ms is null or exists (
    select from pg_locks
    where pid = v_pid and waitstart < clock_timestamp() - p_after_ms * interval '1 ms'
  ) then
    perform pg_cancel_backend(v_pid);
    return 'cancelled';
  end if;
  return 'running';
end $$;
