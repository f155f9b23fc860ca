-- Enqueues a job to run the compensations of each of these that has any, and has just died or been
-- cancelled. It is in the same queue, since only that handler's code holds them. It takes over as the head
-- of its ordering key's line, so that the next job there finds the work undone.
create or replace function pgqueue.start_compensations(p_ids bigint[]) returns void
language plpgsql as $$
declare
  v_now timestamptz := clock_timestamp();
  v_queue record;
begin
  for v_queue in
    with started as (
      insert into pgqueue.job (
        compensates_id, queue, queue_hash, group_key, priority, run_at, created_at, payload, payload_bytes,
        max_attempts, keep_ms, meta, tags, version, has_steps, ordering_key, line, line_place, dedupe_key
      )
      select
        id, queue, pgqueue.hash_of(queue), group_key, priority, v_now, created_at, payload, octet_length(payload::text),
        greatest(:default_max_attempts, coalesce(max_attempts, handler_max_attempts)), 0, meta, tags,
        coalesce(version, 1), true,
        ordering_key, pgqueue.line_of(queue, group_key, ordering_key), case when ordering_key is not null then 0 end,
        -- By this follow_predecessors finds it. The 'r' keeps the key from naming it.
        pgqueue.released_prefix(unique_key) || id::text || 'r' || unique_key
      from pgqueue.ended_job, substring(dedupe_key from '^(?:c[0-9]+)?(u.*)$') unique_key
      where id = any (p_ids) and must_compensate
      returning id, compensates_id, queue, group_key, tags
    ), linked as (
      insert into pgqueue.compensation (job_id, runner_id) select compensates_id, id from started
    )
    select
      queue,
      array_agg(id) filter (where group_key <> '') as grouped_ids,
      array_agg(id) filter (where tags is not null) as tagged_ids
    from started
    group by queue
  loop
    perform pgqueue.hint_lanes(v_queue.grouped_ids), pgqueue.retag_jobs(v_queue.tagged_ids), pgqueue.wake(v_queue.queue, v_now);
  end loop;
end $$;
