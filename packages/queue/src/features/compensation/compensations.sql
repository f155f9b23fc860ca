-- Enqueues a job to run the compensations of each of these, which have just died or been cancelled. It is
-- in the same queue, since only that handler's code holds them. It takes over as the head of its ordering
-- key's line and as the predecessor of its unique key's next job, so that those find the work undone.
create or replace function pgqueue.start_compensations(p_ids bigint[]) returns void
language plpgsql strict as $$
declare
  v_now timestamptz := clock_timestamp();
  v_tids tid[];
  v_tagged bigint[];
  v_runner_ids bigint[];
begin
  with started as (
    insert into pgqueue.job (
      compensates_id, queue, queue_hash, group_key, priority, run_at, created_at, payload, payload_bytes,
      max_attempts, keep_ms, meta, tags, kind, backoff, version, has_steps, ordering_key, line, line_place, former_key
    )
    select
      id, queue, pgqueue.hash_of(queue), group_key, priority, v_now, created_at, payload, octet_length(payload::text),
      greatest(:default_max_attempts, coalesce(max_attempts, handler_max_attempts)), 0, meta, tags, kind, backoff,
      coalesce(version, 1), true, held_key, pgqueue.line_of(queue, group_key, held_key),
      case when held_key is not null then -nextval('pgqueue.job_id') end,
      case when starts_with(dedupe_key, 'u') then dedupe_key end
    -- A job that has not started since its retry by hand has nothing of its own to undo, and its line may have another head.
    from pgqueue.ended_job, lateral (select case when started_at is not null then ordering_key end) held (held_key)
    where id = any (p_ids)
    returning id, ctid as tid, compensates_id, tags
  ), linked as (
    insert into pgqueue.compensation (job_id, runner_id, parent_id, parent_step)
    select compensates_id, started.id, undone.parent_id, undone.parent_step from started,
      -- `offset 0` keeps this a look-up by id.
      lateral (select parent_id, parent_step from pgqueue.ended_job where id = started.compensates_id offset 0) undone
  )
  select array_agg(id), array_agg(tid), array_agg(id) filter (where tags is not null)
  into v_runner_ids, v_tids, v_tagged from started;
  perform pgqueue.signal_moves(v_tids), pgqueue.retag_jobs(v_tagged), pgqueue.await_children(v_runner_ids);
  perform pgqueue.add_to_counts(parent_id, parent_step, p_undoing => count(*))
  from pgqueue.compensation where job_id = any (p_ids) and parent_id is not null
  group by parent_id, parent_step;
end $$;

-- Parks those of these new or retried jobs that compensate a job whose children have not all ended and been
-- undone. Each such end resumes it; see resume_jobs.
create or replace function pgqueue.await_children(p_ids bigint[]) returns void
language plpgsql strict as $$
declare
  v_link record;
begin
  for v_link in
    select job_id, runner_id, step from pgqueue.compensation c,
      lateral (select step from pgqueue.child_count where parent_id = c.job_id order by step desc limit 1) some_step
    where runner_id = any (p_ids)
  loop
    perform pgqueue.reopen_children(array(
      select id from pgqueue.job where id = any (pgqueue.children_of(array[v_link.job_id])) for update skip locked
    ));
    continue when not pgqueue.has_busy_children(v_link.job_id);
    with parked as (
      update pgqueue.job set
        parked = true, started_at = clock_timestamp(), run_at = 'infinity',
        gate = pgqueue.gate_for(group_key, 'infinity', now(), line_place)
      where id = v_link.runner_id
      returning id, queue
    )
    insert into pgqueue.wait (job_id, name, queue) select id, v_link.step, queue from parked;
  end loop;
end $$;

-- How a job's compensations stand, as a Compensation, or null if they were never due.
create or replace function pgqueue.describe_compensation(p_id bigint) returns json
language plpgsql stable as $$
declare
  v_runner_id bigint := (select runner_id from pgqueue.compensation where job_id = p_id);
  v_runner record;
begin
  if v_runner_id is null then
    return null;
  end if;
  select state, (errors -> -1) - '{attempt,at}'::text[] as error into v_runner from pgqueue.jobs where id = v_runner_id;
  return (
    select json_build_object(
      'state', case
        when coalesce(bool_and(compensation = 'done'), v_runner.state is null) then 'completed'
        when v_runner.state = 'dead' then 'dead'
        when v_runner.state <> 'cancelled' then 'running'
        else 'cancelled'
      end,
      'jobId', v_runner_id::text,
      'steps', coalesce(json_agg(json_build_object('name', name, 'state', compensation) order by saved_at desc, name desc), '[]'),
      'error', v_runner.error
    )
    from pgqueue.step where job_id = p_id and compensation is not null
  );
end $$;
