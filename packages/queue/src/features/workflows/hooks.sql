-- Follows up on jobs with steps that have just died or been cancelled.
create or replace function pgqueue.workflows_on_end(p_ended jsonb) returns void
language plpgsql as $$
declare
  v_stopped record;
begin
  if not p_ended @? '$[*] ? (@.has_steps == true && @.state != "completed")' then
    return;
  end if;
  select
    array_agg(id) as ids,
    -- A dead job that can be retried would go on waiting for its children, so they go on.
    array_agg(id) filter (where state = 'cancelled' or must_compensate) as final_ids,
    array_agg(id) filter (where must_compensate and was_dead is null) as undone_ids
  into v_stopped
  from jsonb_to_recordset(p_ended) as ended (id bigint, state text, has_steps boolean, must_compensate boolean, was_dead boolean)
  where has_steps and state <> 'completed';

  delete from pgqueue.wait where job_id = any (v_stopped.ids);
  perform pgqueue.cancel_children(v_stopped.final_ids), pgqueue.start_compensations(v_stopped.undone_ids);
end $$;

-- What they wait for may have come while they ran.
create or replace function pgqueue.workflows_on_park(p_ids bigint[]) returns void
language plpgsql as $$
begin
  perform pgqueue.end_waits(p_ids);
end $$;

create or replace function pgqueue.workflows_on_resume(p_ids bigint[]) returns void
language plpgsql as $$
begin
  perform pgqueue.resume_jobs(p_ids, p_is_brief => true);
end $$;

-- The steps that go with a claimed job. One that compensates another replays that one's.
create or replace function pgqueue.workflows_on_claim(p_id bigint, p_compensates_id bigint) returns json
language sql as $$
  select pgqueue.load_steps(coalesce(p_compensates_id, p_id), null)
$$;

create or replace function pgqueue.workflows_on_forget(p_ids bigint[]) returns void
language plpgsql as $$
begin
  perform pgqueue.forget_steps(p_ids);
end $$;

-- Enqueues a job to run the compensations of each of these, which have just died or been cancelled. It is
-- in the same queue, since only that handler's code holds them. It takes over as the head of its ordering
-- key's line and as the predecessor of its unique key's next job, so that those find the work undone.
create or replace function pgqueue.start_compensations(p_ids bigint[]) returns void
language plpgsql strict as $$
declare
  v_now timestamptz := clock_timestamp();
  v_tids tid[];
  v_tagged bigint[];
begin
  with started as (
    insert into pgqueue.job (
      compensates_id, queue, queue_hash, group_key, priority, run_at, created_at, payload, payload_bytes,
      max_attempts, keep_ms, meta, tags, version, has_steps, ordering_key, line, line_place, former_key
    )
    select
      id, queue, pgqueue.hash_of(queue), group_key, priority, v_now, created_at, payload, octet_length(payload::text),
      greatest(:default_max_attempts, coalesce(max_attempts, handler_max_attempts)), 0, meta, tags,
      coalesce(version, 1), true, ordering_key, pgqueue.line_of(queue, group_key, ordering_key),
      case when ordering_key is not null then -nextval('pgqueue.job_id') end,
      case when starts_with(dedupe_key, 'u') then dedupe_key end
    from pgqueue.ended_job where id = any (p_ids)
    returning id, ctid as tid, compensates_id, tags
  ), linked as (
    insert into pgqueue.compensation (job_id, runner_id) select compensates_id, id from started
  )
  select array_agg(tid), array_agg(id) filter (where tags is not null) into v_tids, v_tagged from started;
  perform pgqueue.signal_moves(v_tids), pgqueue.retag_jobs(v_tagged);
end $$;
