-- The part of end_jobs for completed jobs whose end concerns no other job and nobody who waits. It
-- reads few columns and calls no feature, so such jobs pay nothing for those. It passes over any other
-- job, and returns the `ids` that it ended.
--
-- With `p_makes_room` it also ends jobs whose end only lets others start, under a concurrency limit
-- or in an ordering key. The caller must then pass `line_queues` and `lines` to ensure_heads.
--
-- A new column of `job` must be tested or copied here; end-plain-jobs.spec.ts fails until it is.
create or replace function pgqueue.end_plain_jobs(
  p_ids bigint[], p_process integer, p_tickets bigint[], p_results jsonb, p_makes_room boolean,
  out ids bigint[], out line_queues text[], out lines bigint[]
)
language plpgsql as $$
declare
  v_now timestamptz := clock_timestamp();
  v_kept record;
begin
  ids := '{}';
  for v_kept in
    with removed as (
      delete from pgqueue.job
      where id = any (p_ids)
        and (p_process is null or (process_id = p_process and ticket = any (p_tickets)))
        and handler_keep_ms is not null and (p_makes_room or ordering_key is null and counted is null)
        and num_nonnulls(
          keep_ms, flow_id, has_steps, watched, cancelling, tags, hold_ms,
          follower_id, parked, parent_id, must_compensate, compensates_id
        ) = 0
      returning
        id, run_at, created_at, started_at, attempt, handler_max_attempts, handler_keep_ms, priority,
        queue, group_key, payload, max_attempts, meta, dedupe_key, ordering_key, errors, progress, version, line, counted,
        case when p_results is null then completion else coalesce(completion, p_results -> id::text) end
          as given_result
    ), stored as (
      insert into pgqueue.archived_job (
        id, run_at, created_at, started_at, attempt, handler_max_attempts, priority,
        queue, group_key, payload, max_attempts, meta, dedupe_key, ordering_key, errors, progress, version,
        state, ended_at, expires_at, result, result_error
      )
      select
        id, run_at, created_at, started_at, attempt, handler_max_attempts, priority,
        queue, group_key, payload, max_attempts, meta, dedupe_key, ordering_key, errors, progress, version,
        'completed', v_now, v_now + handler_keep_ms * interval '1 ms',
        pgqueue.result_of(given_result), given_result ->> 'error'
      from removed
      where handler_keep_ms > 0
    )
    select
      queue, handler_keep_ms as ms, array_agg(id) as ids, array_agg(line) filter (where line is not null) as lines,
      array_agg(group_key) filter (where counted) as counted_groups
    from removed
    group by handler_keep_ms, queue
  loop
    ids := ids || v_kept.ids;
    if v_kept.lines is not null then
      line_queues := line_queues || array_fill(v_kept.queue, array[cardinality(v_kept.lines)]);
      lines := lines || v_kept.lines;
    end if;
    if v_kept.counted_groups is not null then
      perform pgqueue.note_stopped(array_fill(v_kept.queue, array[cardinality(v_kept.counted_groups)]), v_kept.counted_groups);
    end if;
    continue when v_kept.ms = 0;
    insert into pgqueue.archive_batch (queue, expires_at, size, job_ids)
    values (v_kept.queue, v_now + v_kept.ms * interval '1 ms', cardinality(v_kept.ids), v_kept.ids);
  end loop;
end $$;
