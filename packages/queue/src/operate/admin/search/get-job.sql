-- One job with all that is known about it, as {job, blockedBy, log} and what the features add. `job` is null if there is none.
create or replace function pgqueue.get_job(p_id bigint) returns json
language plpgsql stable :pinned_plans as $$
begin
  return pgqueue.merge_json(json_build_object(
    'job', pgqueue.describe_job(p_id),
    'blockedBy', pgqueue.blockers_of(p_id),
    'log', array(
      select json_build_object('attempt', attempt, 'at', pgqueue.epoch_ms(logged_at), 'message', message)
      from pgqueue.job_log where job_id = p_id
      order by number
    )
  ), :on_describe(p_id));
end $$;

-- A job as a JobRecord, or null. Payloads pass through unparsed, so NUL in one does no harm.
create or replace function pgqueue.describe_job(p_id bigint) returns json
language plpgsql stable as $$
begin
  return (
    select to_json(job)
    from (
      select
        id::text, queue, kind, state, payload, priority, "group", attempt, max_attempts as "maxAttempts",
        result, errors, progress, meta, key, tags, ordering_key as "orderingKey", flow_id::text as "flowId",
        parent_id::text as "parentId", compensates_id::text as "compensatesId",
        pgqueue.epoch_ms(created_at) as "createdAt", pgqueue.epoch_ms(run_at) as "runAt",
        pgqueue.epoch_ms(started_at) as "startedAt", pgqueue.epoch_ms(ended_at) as "endedAt",
        pgqueue.epoch_ms(coalesce(
          (select deadline from pgqueue.job where id = p_id), (select deadline from pgqueue.ended_job where id = p_id)
        )) as deadline,
        (select pgqueue.epoch_ms(replaced_at) from pgqueue.replaced_payload where job_id = p_id) as "payloadReplacedAt",
        pgqueue.stamp_of(p_id) as stamp
      from pgqueue.jobs
      where jobs.id = p_id
    ) job
  );
end $$;

-- A short text that changes with all that decides what an action on the job would do. Progress, and steps
-- with nothing to undo, leave it as it is: a running job could otherwise never be cancelled by it.
create or replace function pgqueue.stamp_of(p_id bigint) returns text
language plpgsql stable as $$
begin
  return (
    select to_hex(hashtextextended(row(
      state, attempt, priority, extract(epoch from run_at), extract(epoch from started_at), extract(epoch from ended_at),
      (select extract(epoch from replaced_at) from pgqueue.replaced_payload where job_id = p_id),
      (select count(compensation) + count(child_ids) from pgqueue.step where job_id = p_id)
    )::text, 0))
    from pgqueue.jobs where id = p_id
  );
end $$;

-- What a blocked job waits for, as a JSON array of Blocker: the jobs before it in its flow that
-- have not completed, the head of its ordering key, or the earlier job with its unique or debounce key.
create or replace function pgqueue.blockers_of(p_id bigint) returns json
language plpgsql stable as $$
declare
  v_job record;
begin
  select queue, group_key, ordering_key, dedupe_key, line, gate into v_job from pgqueue.job where id = p_id;
  return coalesce(case v_job.gate
    when 'flow' then (
      select json_agg(json_build_object(
        'reason', 'flow', 'id', parent.job_id::text, 'queue', parent.queue, 'name', parent.name,
        'state', (select state from pgqueue.jobs where id = parent.job_id)
      ) order by parent.job_id)
      from pgqueue.flow_node parent
      where parent.job_id = any (array(select unnest(parent_ids) from pgqueue.flow_node where job_id = p_id))
        and parent.outcome is null
    )
    when 'key' then (
      select json_agg(json_build_object('reason', 'unique', 'id', id::text, 'queue', queue, 'state', pgqueue.state_of(j)))
      from pgqueue.job j
      where former_key = v_job.dedupe_key and queue = v_job.queue and group_key = v_job.group_key and follower_id = p_id
    )
    when 'order' then (
      select json_agg(json_build_object(
        'reason', case when v_job.ordering_key is null then 'unique' else 'orderingKey' end,
        'id', head.id::text, 'queue', v_job.queue, 'state', head.state
      ))
      from (
        select j.id, pgqueue.state_of(j) as state from pgqueue.job j
        where j.line = v_job.line
        order by j.line_place
        limit 1
      ) head
      where head.id <> p_id
    )
  end, '[]');
end $$;
