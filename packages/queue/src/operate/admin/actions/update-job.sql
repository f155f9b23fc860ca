-- Changes a job that waits, or that could be retried. `p_changes` is {priority?, delay_ms?, run_at?},
-- and a null payload stays as it is. Returns 'updated', why it stays as it is, or null if there is none.
create or replace function pgqueue.update_job(p_id bigint, p_payload json, p_changes jsonb) returns text
language plpgsql :pinned_plans as $$
declare
  v_locked bigint[] := pgqueue.lock_jobs(array[p_id]);
  v_now timestamptz := clock_timestamp();
  v_priority smallint := p_changes -> 'priority';
  v_run_at timestamptz := case when p_changes ?| '{delay_ms,run_at}' then
    greatest(v_now, v_now + (p_changes -> 'delay_ms')::bigint * interval '1 ms', (p_changes ->> 'run_at')::timestamptz)
  end;
  v_job record;
begin
  update pgqueue.job set
    payload = coalesce(p_payload, payload),
    payload_bytes = coalesce(octet_length(p_payload::text), payload_bytes),
    priority = coalesce(v_priority, priority),
    run_at = coalesce(v_run_at, run_at),
    -- A parked job that is given a start looks at its waits then.
    parked = case when v_run_at is null then parked end,
    gate = case
      when gate <> 'timer' and (gate <> 'wait' or v_run_at is null) then gate
      else pgqueue.gate_for(group_key, coalesce(v_run_at, run_at), v_now)
    end
  where id = any (v_locked) and process_id is null
  returning queue, run_at, watched into v_job;
  if found then
    perform pgqueue.note_replaced_payload(p_id) where p_payload is not null;
    perform pgqueue.hint_lanes(v_locked), pgqueue.wake(v_job.queue, v_job.run_at),
      pgqueue.announce(case when v_job.watched then v_locked end);
    return 'updated';
  end if;

  update pgqueue.ended_job set payload = coalesce(p_payload, payload), priority = coalesce(v_priority, priority)
  where id = any (v_locked) and state <> 'completed' and v_run_at is null;
  if found then
    perform pgqueue.note_replaced_payload(p_id) where p_payload is not null;
    return 'updated';
  end if;
  return (
    select case
      when state in ('running', 'completed') then state
      when ended_at is null then 'stopping'
      else 'ended'
    end
    from pgqueue.jobs where id = p_id
  );
end $$;
