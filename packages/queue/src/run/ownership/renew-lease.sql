-- Renews a lease. `p_lock` is 'take' or 'held' on the process's own session, and null elsewhere.
-- Returns null if the lease is lost, otherwise {locked, steady, cancelled: ids, othersExpired, peers}.
create or replace function pgqueue.renew_lease(
  p_process integer, p_lock text, p_steady_ms bigint, p_listener text
) returns json
language plpgsql :pinned_plans as $$
declare
  v_locked boolean := case p_lock
    when 'held' then true
    -- This fails while the server has not yet noticed that the previous session is gone.
    when 'take' then pg_try_advisory_lock(hashtext('pgqueue:session'), p_process)
    else false
  end;
  -- What has made this process look silent, such as a paused host or a jump of the database's
  -- clock, may have done the same to the others.
  v_steady boolean := (
    select clock_timestamp() - renewed_at < lease_ms * interval '1 ms'
    from pgqueue.process where id = p_process
  );
  v_declaration_ids integer[];
begin
  update pgqueue.process set
    renewed_at = clock_timestamp(),
    lock_server = case when v_locked then pg_postmaster_start_time() end,
    listener = p_listener
  where id = p_process and not lost
  returning declaration_ids into v_declaration_ids;
  if not found then
    return null;
  end if;

  return json_build_object(
    'locked', v_locked,
    'steady', v_steady,
    'cancelled', array(select id::text from pgqueue.job where cancelling and process_id = p_process),
    'othersExpired', v_steady and exists (
      select from pgqueue.process p where p.id <> p_process and pgqueue.is_expired(p, p_steady_ms)
    ),
    'peers', (
      select count(*) from pgqueue.process p
      where p.id <> p_process and p.declaration_ids && v_declaration_ids
    )
  );
end $$;
