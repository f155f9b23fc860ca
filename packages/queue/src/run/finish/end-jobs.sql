-- The one way a job leaves the live table, whether it completed, died or was cancelled. Ordering keys,
-- flows, steps and watchers learn of a job's end here and nowhere else.
--
-- With a `p_process`, only the jobs that it still owns under one of `p_tickets` end. Without one, the
-- caller must have locked the jobs. `p_results` maps an id to its result's JSON text, or to {error}. A
-- job that completeWith has marked completes with its own result, whatever `p_state` is. Returns how
-- many ended.
create or replace function pgqueue.end_jobs(
  p_ids bigint[], p_state text,
  p_process integer default null, p_tickets bigint[] default null, p_results jsonb default null
) returns integer
language plpgsql as $$
declare
  v_now timestamptz := clock_timestamp();
  v_short record;
  v_plain integer := 0;
  v_line_queues text[];
  v_lines bigint[];
  v_ended record;
begin
  if p_state = 'completed' then
    v_short := pgqueue.end_plain_jobs(p_ids, p_process, p_tickets, p_results, true);
    v_plain := cardinality(v_short.ids);
    v_line_queues := v_short.line_queues;
    v_lines := v_short.lines;
    if v_plain = cardinality(p_ids) then
      if v_lines is not null then
        perform pgqueue.ensure_heads(v_line_queues, v_lines, p_at_once => p_process is not null);
      end if;
      return v_plain;
    end if;
  end if;

  with removed as (
    delete from pgqueue.job
    where id = any (p_ids)
      and (p_process is null or (process_id = p_process and ticket = any (p_tickets)))
    returning
      job.*,
      case
        when cancelling then 'cancelled'
        when completion is not null then 'completed'
        -- A job that was replaced while it ran gives way to its follower unless it completes.
        when follower_id is not null and compensates_id is null and p_state = 'dead' then 'cancelled'
        else p_state
      end as state,
      case when p_results is null or cancelling then completion else coalesce(completion, p_results -> id::text) end
        as given_result,
      -- Whoever waits for a job must be able to fetch its result, whatever its keepFor. The job that
      -- compensates one is made from its row.
      greatest(
        coalesce(keep_ms, handler_keep_ms, pgqueue.declared_keep_ms(queue)),
        case when watched or must_compensate and (cancelling or p_state <> 'completed') then 60000 end
      ) as kept_ms
  ), stored as (
    insert into pgqueue.ended_job (
      id, run_at, created_at, started_at, ended_at, expires_at, attempt, handler_max_attempts,
      priority, state, queue, group_key, payload, result, result_error, max_attempts, keep_ms, meta,
      dedupe_key, ordering_key, flow_id, errors, progress, has_steps, tags, hold_ms,
      version, parent_id, parent_step, must_compensate, compensates_id
    )
    select
      id, case when run_at = 'infinity' then started_at else run_at end, created_at, started_at, v_now,
      case when state <> 'dead' then v_now + kept_ms * interval '1 ms' end,
      attempt, handler_max_attempts, priority, state, queue, group_key, payload,
      pgqueue.result_of(given_result), given_result ->> 'error',
      max_attempts, keep_ms, meta, dedupe_key, ordering_key, flow_id, errors, progress, has_steps, tags, hold_ms,
      version, parent_id, parent_step, must_compensate, compensates_id
    from removed
    where kept_ms > 0 or state = 'dead'
    returning id, queue, expires_at
  ), listed as (
    insert into pgqueue.archive_batch (queue, expires_at, size, job_ids)
    select queue, expires_at, count(*), array_agg(id) from stored
    where expires_at is not null
    group by expires_at, queue
  )
  select
    count(*) as total,
    array_agg(id) filter (where watched) as watched_ids,
    array_agg(queue) filter (where counted) as counted_queues,
    array_agg(group_key) filter (where counted) as counted_groups,
    v_line_queues || array_agg(queue) filter (where line is not null) as line_queues,
    v_lines || array_agg(line) filter (where line is not null) as lines,
    array_agg(id) filter (where (has_steps or tags is not null) and kept_ms = 0 and state <> 'dead') as forgotten_ids,
    -- One list serves both, since each aggregate costs every job a little.
    array_agg(id) filter (where hold_ms is not null or state = 'dead') as holding_or_dead_ids,
    array_agg(id) filter (where has_steps and state <> 'completed') as stopped_ids,
    jsonb_agg(jsonb_build_object(
      'id', id, 'parent_id', parent_id, 'parent_step', parent_step, 'state', state, 'result', given_result,
      'error', errors -> -1 -> 'message'
    )) filter (where parent_id is not null) as children,
    array_agg(follower_id) filter (where follower_id is not null) as follower_ids,
    array_agg(id) filter (where flow_id is not null and state = 'completed') as flow_completed,
    array_agg(id) filter (where flow_id is not null and state = 'cancelled') as flow_cancelled,
    jsonb_object_agg(id, given_result) filter (where flow_id is not null and given_result is not null) as flow_results,
    max(kept_ms) filter (where flow_id is not null) as flow_keep_ms
  into v_ended
  from removed;

  if v_ended.watched_ids is not null then
    perform pgqueue.announce(v_ended.watched_ids);
  end if;
  if v_ended.counted_queues is not null then
    perform pgqueue.note_stopped(v_ended.counted_queues, v_ended.counted_groups);
  end if;
  -- This comes before the next heads, since a compensation takes its job's place.
  if v_ended.stopped_ids is not null then
    perform pgqueue.stop_workflows(v_ended.stopped_ids);
  end if;
  if v_ended.children is not null then
    perform pgqueue.settle_children(v_ended.children);
  end if;
  if v_ended.lines is not null then
    perform pgqueue.ensure_heads(v_ended.line_queues, v_ended.lines, p_at_once => p_process is not null);
  end if;
  if v_ended.forgotten_ids is not null then
    perform pgqueue.forget_jobs(v_ended.forgotten_ids);
  end if;
  if v_ended.holding_or_dead_ids is not null then
    perform pgqueue.expire_holds(v_ended.holding_or_dead_ids), pgqueue.report_deaths(v_ended.holding_or_dead_ids);
  end if;
  if v_ended.follower_ids is not null then
    perform pgqueue.unblock_jobs(pgqueue.follow_predecessors(v_ended.follower_ids));
  end if;
  if v_ended.flow_completed is not null then
    perform pgqueue.settle_nodes(v_ended.flow_completed, 'completed', v_ended.flow_keep_ms, v_ended.flow_results);
  end if;
  if v_ended.flow_cancelled is not null then
    perform pgqueue.settle_nodes(v_ended.flow_cancelled, 'cancelled', v_ended.flow_keep_ms, null);
  end if;
  return v_plain + v_ended.total;
end $$;
