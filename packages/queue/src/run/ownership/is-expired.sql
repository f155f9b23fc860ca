-- Whether a process has gone too long without renewing its lease. Its silence counts only for the
-- `p_steady_ms` during which the asking process has itself been in touch with the database, so that
-- after an outage everyone has time to renew. The short lease applies if the process has also lost its
-- session lock, unless a restart or a failover of the server explains that.
create or replace function pgqueue.is_expired(p_process pgqueue.process, p_steady_ms bigint)
returns boolean
language plpgsql as $$
declare
  v_silent_ms float8 := least(
    p_steady_ms, 1000 * date_part('epoch', clock_timestamp() - p_process.renewed_at)
  );
begin
  if p_process.lost or v_silent_ms > p_process.lease_ms then
    return true;
  end if;
  if v_silent_ms > p_process.short_lease_ms and p_process.lock_server = pg_postmaster_start_time() then
    return pg_try_advisory_xact_lock_shared(hashtext('pgqueue:session'), p_process.id);
  end if;
  return false;
end $$;
