-- A job as a JobRecord, or null. Payloads pass through unparsed, so NUL in one does no harm.
create or replace function pgqueue.describe_job(p_id bigint) returns json
language plpgsql stable as $$
begin
  return (
    select to_json(job)
    from (
      select
        id::text, queue, state, payload, priority, "group", attempt, max_attempts as "maxAttempts",
        result, errors, progress, meta, key, tags, ordering_key as "orderingKey", flow_id::text as "flowId",
        parent_id::text as "parentId", compensates_id::text as "compensatesId",
        pgqueue.epoch_ms(created_at) as "createdAt", pgqueue.epoch_ms(run_at) as "runAt",
        pgqueue.epoch_ms(started_at) as "startedAt", pgqueue.epoch_ms(ended_at) as "endedAt",
        pgqueue.epoch_ms(coalesce(
          (select deadline from pgqueue.job where id = p_id), (select deadline from pgqueue.ended_job where id = p_id)
        )) as deadline,
        (select pgqueue.epoch_ms(replaced_at) from pgqueue.replaced_payload where job_id = p_id) as "payloadReplacedAt"
      from pgqueue.jobs
      where jobs.id = p_id
    ) job
  );
end $$;
