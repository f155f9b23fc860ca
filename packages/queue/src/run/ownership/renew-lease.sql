-- Renews a lease. `p_lock` is 'take' or 'held' on the process's own session, and null elsewhere.
-- Returns null if the lease is lost, otherwise {locked, steady, cancelled: ids, othersExpired, peers,
-- ranks}. A process's rank in a queue is the number of older ones that hear wake-ups and have
-- offered to work it; see Standby.
create or replace function pgqueue.renew_lease(
  p_process integer, p_lock text, p_steady_ms bigint, p_listener text, p_offered_queues text[] default null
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
  v_started_at timestamptz;
begin
  update pgqueue.process set
    renewed_at = clock_timestamp(),
    lock_server = case when v_locked then pg_postmaster_start_time() end,
    listener = p_listener,
    -- A long list is stored apart, and is written again only if it is given a new value.
    offered_queues = case when offered_queues = p_offered_queues then offered_queues else p_offered_queues end
  where id = p_process and not lost
  returning declaration_ids, started_at into v_declaration_ids, v_started_at;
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
    ),
    'ranks', (
      select json_agg(json_build_array(queue, rank))
      from (
        select queue, sum(processes) as rank
        from (
          -- Most processes offer the same list, so each list is taken apart once.
          select p.offered_queues, count(*) as processes from pgqueue.process p
          where (p.started_at, p.id) < (v_started_at, p_process)
            and p.declaration_ids && v_declaration_ids and p.listener = 'listening' and not p.lost
            -- It has not missed a renewal.
            and p.renewed_at > clock_timestamp() - p.short_lease_ms / 2 * interval '1 ms'
          group by p.offered_queues
        ) older, unnest(older.offered_queues) queue
        group by queue
      ) ranked
    )
  );
end $$;
