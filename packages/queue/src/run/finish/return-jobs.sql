-- Takes running jobs from their owner without completing them. `p_returns` maps each id to:
--   {}                            handed back unstarted: it keeps its run_at and its attempt
--   {delayMs}                     snoozed: it keeps its attempt
--   {parked: true, delayMs?}      the same, but a message or its children can make it due earlier
--   {delayMs, error, permanent?}  failed
--   {error, crashed: true}        its process died
-- Those with no attempt left, and those cancelled, replaced or expired meanwhile, end. So do those that completeWith
-- has marked, whose process may never have heard of the commit. Returns how many were still owned.
create or replace function pgqueue.return_jobs(p_process integer, p_tickets bigint[], p_returns jsonb)
returns integer
language plpgsql as $$
declare
  v_now timestamptz := clock_timestamp();
  v_ids bigint[];
  v_unstarted bigint[];
  v_returned record;
  v_total integer;
begin
  select array_agg(key::bigint), array_agg(key::bigint) filter (where value = '{}')
  into v_ids, v_unstarted
  from jsonb_each(p_returns);
  if v_unstarted is not null then
    perform pgqueue.refund_starts(p_process, p_tickets, v_unstarted);
  end if;

  with returned as (
    update pgqueue.job j set
      process_id = null,
      ticket = null,
      -- False rather than null, so that `returning` can tell that it was counted.
      counted = case when j.counted then false end,
      (attempt, run_at, crashes, parked, errors, gate) = (
        select
          next.attempt, next.run_at, next.crashes, r.parked,
          case when r.error is null then j.errors else
            pgqueue.add_error(j.errors, r.error || jsonb_build_object('attempt', j.attempt, 'at', v_now))
          end,
          pgqueue.gate_for(j.group_key, next.run_at, v_now, null, case
            when next.crashes >= 2 or next.crashes = 1 and next.attempt + 1 >= coalesce(j.max_attempts, j.handler_max_attempts)
            then 'suspect'
          end)
        from jsonb_to_record(p_returns -> j.id::text) r ("delayMs" bigint, error jsonb, crashed boolean, parked boolean)
        cross join lateral (
          select
            j.attempt - (r.error is null)::integer as attempt,
            coalesce(
              v_now + r."delayMs" * interval '1 ms',
              case when r.parked then 'infinity'::timestamptz end,
              -- A suspect that crashes again is the likely cause, so the others go first.
              case when r.crashed and j.gate = 'suspect' then v_now end,
              j.run_at
            ) as run_at,
            case
              when r.crashed then coalesce(j.crashes, 0) + 1
              when r."delayMs" is null and r.parked is null then j.crashes
            end as crashes
        ) next
      )
    where j.id = any (v_ids) and j.process_id = p_process and j.ticket = any (p_tickets)
      and j.completion is null
    returning j.id, j.ctid as tid, j.queue, j.parked, j.group_key, j.counted, j.deadline, pgqueue.is_cancelled(j) or (
      j.follower_id is not null and j.compensates_id is null
    ) or (
      p_returns -> j.id::text ? 'error' and (
        p_returns -> j.id::text @> '{"permanent": true}'
        or j.attempt >= coalesce(j.max_attempts, j.handler_max_attempts)
      )
    ) as is_over
  )
  select
    count(*) as total, array_agg(tid) as tids,
    array_agg(id) filter (where is_over) as over_ids,
    array_agg(id) filter (where deadline <= v_now and is_over is not true) as expired_ids,
    array_agg(id) filter (where parked and is_over is not true) as parked_ids,
    array_agg(queue) filter (where not counted) as counted_queues,
    array_agg(group_key) filter (where not counted) as counted_groups
  into v_returned
  from returned;
  v_total := v_returned.total;
  perform pgqueue.signal_moves(v_returned.tids), pgqueue.note_stopped(v_returned.counted_queues, v_returned.counted_groups);

  if v_returned.parked_ids is not null then
    perform :on_park(v_returned.parked_ids);
  end if;
  if v_total < cardinality(v_ids) then
    v_total := v_total + pgqueue.end_jobs(v_ids, 'completed', p_process, p_tickets);
  end if;
  if v_returned.over_ids is not null then
    perform pgqueue.end_jobs(v_returned.over_ids, 'dead');
  end if;
  if v_returned.expired_ids is not null then
    perform pgqueue.expire_jobs(v_returned.expired_ids);
  end if;
  return v_total;
end $$;

-- Ends locked, waiting jobs whose deadline has passed.
create or replace function pgqueue.expire_jobs(p_ids bigint[]) returns void
language plpgsql strict as $$
begin
  update pgqueue.job set errors = pgqueue.add_error(errors, jsonb_build_object(
    'name', 'PgQueueError', 'code', 'JOB_EXPIRED', 'message', 'The job did not end by its deadline.',
    'attempt', attempt, 'at', clock_timestamp()
  ))
  where id = any (p_ids);
  perform pgqueue.end_jobs(p_ids, 'dead');
end $$;

-- Expires the waiting jobs of all queues, in chunks until `p_until`. `p_cursor` is the deadline, in
-- microseconds, up to which that is done. A running job is aborted by its owner, and one that meets a lock is left for
-- a later sweep from the front.
create or replace function pgqueue.expire_overdue(p_cursor bigint, p_until timestamptz, out cursor bigint, out more boolean)
language plpgsql :index_plans as $$
declare
  c_chunk constant integer := 500;
  c_now constant timestamptz := clock_timestamp();
  v_from timestamptz := coalesce(pgqueue.from_micros(p_cursor), '-infinity');
  v_chunk record;
begin
  loop
    select array_agg(id) as ids, count(*) = c_chunk as is_full, max(deadline) as last into v_chunk
    from (
      select id, deadline from pgqueue.job
      where cancelling is null and deadline between v_from and c_now and process_id is null
      order by cancelling, deadline
      limit c_chunk
      for update skip locked
    ) overdue;
    perform pgqueue.try_move(v_chunk.ids, 'expire');
    more := v_chunk.is_full;
    v_from := case when more then v_chunk.last else c_now end;
    exit when not more or clock_timestamp() > p_until;
  end loop;
  cursor := pgqueue.to_micros(v_from);
end $$;

-- Moves jobs for a statement that serves many: a claim, a poll, a rescue or maintenance. A job's end reaches its
-- flow, its children, its keys and more, and a user's open transaction may hold any of those. So this passes
-- over each job whose move would wait, and returns their ids, or null. It finds them by halving, until `p_until`.
-- The move 'return' gives each job `p_return`, as in return_jobs.
create or replace function pgqueue.try_move(
  p_ids bigint[], p_move text, p_process integer default null, p_tickets bigint[] default null, p_return jsonb default null,
  p_until timestamptz default clock_timestamp() + interval '250 ms'
) returns bigint[]
language plpgsql set lock_timeout = '10ms' as $$
declare
  v_half integer := cardinality(p_ids) / 2;
  v_parent_ids bigint[];
begin
  case
    when p_ids is null then null;
    when p_move = 'cancel' then
      perform pgqueue.cancel_or_hint(p_ids);
      -- A parent that fails fast waits until its running children are marked, which a hint could not make certain.
      select array_agg(distinct parent_id) filter (where parent_id is not null) into v_parent_ids
      from pgqueue.job where id = any (p_ids);
      perform :on_resume(v_parent_ids);
    when p_move = 'unblock' then perform pgqueue.unblock_jobs(p_ids);
    when p_move = 'resume' then perform :on_resume(p_ids);
    when p_move = 'expire' then perform pgqueue.expire_jobs(p_ids);
    when p_move = 'return' then
      perform pgqueue.return_jobs(p_process, p_tickets, (select jsonb_object_agg(id, p_return) from unnest(p_ids) id));
  end case;
  return null;
exception when lock_not_available then
  if v_half = 0 or clock_timestamp() > p_until then
    return p_ids;
  end if;
  -- Were the same half always first, many locked jobs there would use up the time of every try.
  if random() < 0.5 then
    p_ids := p_ids[v_half + 1:] || p_ids[:v_half];
  end if;
  return pgqueue.try_move(p_ids[:v_half], p_move, p_process, p_tickets, p_return, p_until)
    || pgqueue.try_move(p_ids[v_half + 1:], p_move, p_process, p_tickets, p_return, p_until);
end $$;

-- A job's errors with one more. Each failure rewrites the whole list, so the list stops growing: it
-- has 20 errors at most, and stacks for 10. The first error often explains the rest, so it stays whole.
create or replace function pgqueue.add_error(p_errors jsonb, p_error jsonb) returns jsonb
language sql immutable as $$
  select case
    when jsonb_array_length(p_errors) >= 20 then (p_errors - 1) #- '{-9,stack}'
    when jsonb_array_length(p_errors) >= 10 then p_errors #- '{-9,stack}'
    else coalesce(p_errors, '[]')
  end || p_error
$$;
