-- The one way a job leaves the live table, whether it completed, died or was cancelled.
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
        perform pgqueue.ensure_heads(v_line_queues, v_lines, p_at_once => p_process is not null, p_are_headless => true);
      end if;
      return v_plain;
    end if;
  end if;

  with deleted as (
    delete from pgqueue.job
    where id = any (p_ids)
      and (p_process is null or (process_id = p_process and ticket = any (p_tickets)))
    returning job.*, case
      when completion is not null then 'completed'
      when pgqueue.is_cancelled(job) then 'cancelled'
      -- A job that was replaced while it ran gives way to its follower unless it completes.
      when follower_id is not null and compensates_id is null and p_state = 'dead' then 'cancelled'
      else p_state
    end as state, coalesce(keep_ms, handler_keep_ms, pgqueue.declared_keep_ms(queue)) as keep_for_ms
  ), removed as (
    select
      *,
      case when p_results is null or state <> 'completed' then completion else coalesce(completion, p_results -> id::text) end
        as given_result,
      greatest(
        keep_for_ms,
        -- Whoever waits for a job must be able to fetch its result, whatever its keepFor. The job that
        -- compensates one is made from its row.
        case when watched or must_compensate and state <> 'completed' then 60000 end,
        pgqueue.undo_keep_ms(compensates_id, state),
        case when keep_for_ms < :default_keep_ms and (state = 'cancelled' or has_side_rows or has_steps or watched) then
          greatest(:on_keep(id))
        end
      ) as kept_ms
    from deleted
  ), stored as (
    insert into pgqueue.ended_job (
      :carried_columns, attempt, started_at, handler_max_attempts, progress, version, state,
      ended_at, expires_at, run_at, dedupe_key, has_side_rows, result, result_error
    )
    select
      :carried_columns, attempt, started_at, handler_max_attempts, progress, version, state,
      v_now, case when state <> 'dead' then v_now + kept_ms * interval '1 ms' end,
      case when run_at = 'infinity' then started_at else run_at end, coalesce(dedupe_key, former_key),
      -- A watched job is not marked while it runs; see resume_jobs.
      coalesce(has_side_rows, watched),
      pgqueue.result_of(given_result), given_result ->> 'error'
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
    array_agg(id) filter (
      where (has_side_rows or watched or has_steps or tags is not null) and kept_ms = 0 and state <> 'dead'
    ) as forgotten_ids,
    array_agg(id) filter (where hold_ms is not null) as holding_ids,
    array_agg(follower_id) filter (where follower_id is not null) as follower_ids,
    -- Building it as text and converting it once is a third cheaper.
    json_strip_nulls(json_agg(json_build_object(
      'id', id, 'state', state, 'result', given_result, 'error', errors -> -1 -> 'message', 'kept_ms', kept_ms,
      'tags', tags, :hook_members,
      'is_replaced', case when cancelling is null and compensates_id is null
        and (follower_id is not null or former_key is not null and completion is null) then true end
    )) filter (where state <> 'completed' or has_side_rows or watched or num_nonnulls(:hook_columns) > 0))::jsonb as for_hooks
  into v_ended
  from removed;

  perform pgqueue.announce(v_ended.watched_ids), pgqueue.note_stopped(v_ended.counted_queues, v_ended.counted_groups),
    pgqueue.expire_holds(v_ended.holding_ids);
  -- This comes before the next heads and the followers, since a compensation takes its job's place.
  perform pgqueue.after_end(v_ended.for_hooks);
  if v_ended.lines is not null then
    perform pgqueue.ensure_heads(v_ended.line_queues, v_ended.lines, p_at_once => p_process is not null);
  end if;
  perform pgqueue.unblock_jobs(v_ended.follower_ids), pgqueue.forget_jobs(v_ended.forgotten_ids);
  return v_plain + v_ended.total;
end $$;

-- The one place where features learn that jobs have ended. `p_ended` is [{id, state, result, error,
-- kept_ms, tags, is_replaced}, ...], with those columns that job-columns.ts gives to hooks, and without nulls. `result` is as
-- end_jobs takes one. A dead job that is cancelled comes a second time, with `was_dead`.
create or replace function pgqueue.after_end(p_ended jsonb) returns void
language plpgsql strict as $$
begin
  perform :on_end(p_ended);
end $$;

-- Whether a live job has been cancelled: it is marked, or the cancel found it locked and left a hint.
create or replace function pgqueue.is_cancelled(p_job pgqueue.job) returns boolean
language sql stable as $$
  select p_job.cancelling is true or (p_job.parent_id is not null and pgqueue.has_cancel_hint(p_job.id))
$$;

create or replace function pgqueue.has_cancel_hint(p_id bigint) returns boolean
language plpgsql stable as $$
begin
  return exists (select from pgqueue.job_hint where job_id = p_id and move = 'cancel');
end $$;

-- The part of end_jobs for completed jobs whose end concerns no other job and nobody who waits. It
-- reads few columns and calls no feature, so such jobs pay nothing for those. It passes over any other
-- job, and returns the `ids` that it ended.
--
-- With `p_makes_room` it also ends jobs whose end only lets others start, under a concurrency limit
-- or in an ordering key. The caller must then pass `line_queues` and `lines` to ensure_heads.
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
        and handler_keep_ms is not null and (p_makes_room or line is null and counted is null)
        and num_nonnulls(:long_way_columns, has_side_rows, watched, cancelling, follower_id) = 0
      returning
        :plain_columns, run_at, started_at, attempt, handler_max_attempts, progress, version,
        handler_keep_ms, line, counted, coalesce(dedupe_key, former_key) as dedupe_key,
        case when p_results is null then completion else coalesce(completion, p_results -> id::text) end
          as given_result
    ), stored as (
      insert into pgqueue.archived_job (
        :plain_columns, run_at, started_at, attempt, handler_max_attempts, progress, version, dedupe_key,
        state, ended_at, expires_at, result, result_error
      )
      select
        :plain_columns, run_at, started_at, attempt, handler_max_attempts, progress, version, dedupe_key,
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

-- end_plain_jobs for one job that makes no room, in one statement. False if it passes over the job.
create or replace function pgqueue.end_plain_job(p_id bigint, p_process integer, p_ticket bigint, p_result json)
returns boolean
language plpgsql as $$
declare
  v_now timestamptz := clock_timestamp();
  v_id bigint;
begin
  with removed as (
    delete from pgqueue.job
    where id = p_id and process_id = p_process and ticket = p_ticket and handler_keep_ms is not null
      and num_nonnulls(:long_way_columns, has_side_rows, watched, cancelling, follower_id, line, counted, completion) = 0
    returning
      :plain_columns, run_at, started_at, attempt, handler_max_attempts, progress, version,
      coalesce(dedupe_key, former_key), v_now + handler_keep_ms * interval '1 ms' as expires_at
  ), stored as (
    insert into pgqueue.archived_job (
      :plain_columns, run_at, started_at, attempt, handler_max_attempts, progress, version,
      dedupe_key, expires_at, state, ended_at, result
    )
    select *, 'completed', v_now, p_result from removed where expires_at > v_now
  ), listed as (
    insert into pgqueue.archive_batch (queue, expires_at, size, job_ids)
    select queue, expires_at, 1, array[id] from removed where expires_at > v_now
  )
  select id into v_id from removed;
  return found;
end $$;

-- How long to keep a job that ends before any claim has stamped its handler's options on it.
create or replace function pgqueue.declared_keep_ms(p_queue text) returns bigint
language plpgsql stable as $$
begin
  return coalesce(
    (select (declared -> 'keepMs')::bigint from pgqueue.policy where queue = p_queue and group_key = ''),
    :default_keep_ms
  );
end $$;

-- A compensating job that is cancelled stays until someone retries or deletes it.
create or replace function pgqueue.undo_keep_ms(p_compensates_id bigint, p_state text) returns bigint
language sql immutable as $$
  select case when p_compensates_id is not null and p_state = 'cancelled' then :max_duration_ms end
$$;

-- Starts the time for which the keys of jobs that have just ended stay taken.
create or replace function pgqueue.expire_holds(p_ids bigint[]) returns void
language plpgsql strict as $$
begin
  update pgqueue.key_hold set expires_at = clock_timestamp() + hold_ms * interval '1 ms' where job_id = any (p_ids);
end $$;
