-- A claim commits only once its reply is sent. If nobody reads a large reply, its backend waits and
-- keeps the jobs locked. This ends the backends of a process's claims that are older than `p_age_ms`.
create or replace function pgqueue.end_stuck_claims(p_process integer, p_age_ms integer) returns void
language plpgsql as $$
begin
  perform pg_terminate_backend(l.pid)
  from pg_locks l
  join pg_stat_activity a on a.pid = l.pid and a.datid = l.database
  where l.locktype = 'advisory' and l.mode = 'ShareLock' and l.granted
    and (l.classid, l.objid, l.objsubid) = (hashtext('pgqueue:process')::oid, p_process::oid, 2)
    and a.datname = current_database()
    and a.xact_start < clock_timestamp() - p_age_ms * interval '1 ms';
exception when insufficient_privilege then
  null;
end $$;
