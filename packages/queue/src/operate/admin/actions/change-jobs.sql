-- Retries, cancels, deletes or erases those of `p_ids` that are, once locked, in one of `p_states`.
-- Returns {changed: a count, refused: {id: reason}, busy: ids to ask for again, one at a time}.
create or replace function pgqueue.change_jobs(p_action text, p_ids bigint[], p_states text[])
returns json
language plpgsql :pinned_plans as $$
declare
  v_locked bigint[] := pgqueue.lock_jobs(p_ids);
  v_ids bigint[] := array(select id from pgqueue.jobs where id = any (v_locked) and state = any (p_states));
  v_busy text[] := array(
    select id::text from pgqueue.jobs where id = any (array(select unnest(p_ids) except select unnest(v_locked)))
  );
  v_changed integer;
  v_refused jsonb;
begin
  case p_action
    when 'retry' then select * into v_changed, v_refused from pgqueue.retry_jobs(v_ids);
    when 'delete' then select * into v_changed, v_refused from pgqueue.delete_jobs(v_ids);
    when 'erase' then select * into v_changed, v_refused from pgqueue.erase_jobs(v_ids);
    when 'cancel' then v_changed := pgqueue.cancel_jobs(v_ids);
  end case;

  -- A claim may have skipped the jobs that were locked here and still wait.
  perform pgqueue.wake(queue, min(run_at))
  from pgqueue.job where id = any (v_locked) and process_id is null
  group by queue;
  return json_build_object('changed', v_changed, 'refused', coalesce(v_refused, '{}'), 'busy', v_busy);
end $$;

-- Locks jobs wherever they are, and returns the ids that it holds. It waits only for a single job:
-- waiting for one row while holding others could deadlock with a worker's batch.
create or replace function pgqueue.lock_jobs(p_ids bigint[]) returns bigint[]
language plpgsql as $$
declare
  v_locked bigint[];
begin
  if cardinality(p_ids) = 1 then
    -- During the wait, a retry may take the job from the second table back to the first.
    loop
      v_locked := array(select id from pgqueue.job where id = p_ids[1] for update);
      v_locked := v_locked || array(select id from pgqueue.ended_job where id = p_ids[1] for update);
      exit when v_locked <> '{}' or not exists (select from pgqueue.job where id = p_ids[1]);
    end loop;
    return v_locked;
  end if;
  v_locked := array(select id from pgqueue.job where id = any (p_ids) for update skip locked);
  return v_locked || array(select id from pgqueue.ended_job where id = any (p_ids) for update skip locked);
end $$;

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
  v_tid tid;
begin
  if v_run_at is not null and exists (select from pgqueue.job where id = p_id and compensates_id is not null and parked) then
    return 'children';
  end if;
  perform pgqueue.keep_payload(p_id) where p_payload is not null and v_locked <> '{}';
  update pgqueue.job set
    payload = coalesce(p_payload, payload),
    payload_bytes = coalesce(octet_length(p_payload::text), payload_bytes),
    priority = coalesce(v_priority, priority),
    run_at = coalesce(v_run_at, run_at),
    -- A parked job that is given a start looks at its waits then.
    parked = case when v_run_at is null then parked end,
    gate = pgqueue.gate_for(group_key, coalesce(v_run_at, run_at), v_now, line_place, gate)
  where id = any (v_locked) and process_id is null
  returning ctid into v_tid;
  if found then
    perform pgqueue.signal_moves(array[v_tid]);
    perform pgqueue.note_replaced_payload(p_id) where p_payload is not null;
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
