-- Claims up to `p_limit` jobs of one queue for a process, of which `p_free` will start at once.
-- With `p_suspect` it claims the suspects of one run instead. Under a rate limit, the process promises
-- to start the jobs within `p_start_window_ms` of asking, or to hand them back.
--
-- The first row's `reply` is JSON text, put together by hand so that payloads are not parsed again;
-- see ClaimReply. Each further row is a job's id and its large payload. A lost process gets no rows.
create or replace function pgqueue.claim_jobs(
  p_process integer, p_ticket bigint, p_queue text, p_limit integer, p_free integer,
  p_max_attempts integer, p_keep_ms bigint, p_cursors jsonb, p_suspect boolean, p_start_window_ms integer
) returns table (reply text, large_payload json)
language plpgsql :pinned_plans as $$
declare
  -- A claim stops once its payloads add up to this.
  c_most_bytes constant bigint := 4 * 1024 * 1024;
  v_state record;
  -- Taken before the rules are read, so that a job enqueued after a pause is not yet due.
  v_now timestamptz := clock_timestamp();
  v_rules jsonb;
  v_room record;
  v_ready record;
  v_limit integer := p_limit;
  v_tids tid[] := '{}';
  v_cursors jsonb := p_cursors;
  v_more boolean := false;
  v_cut boolean := false;
  v_next_at timestamptz;
  v_start_by timestamptz;
  v_wasted_ms integer;
  v_doubt integer;
  v_jobs text;
  v_large tid[];
begin
  -- retire_process takes this lock exclusively, so a process cannot claim while its jobs are being
  -- rescued.
  perform pg_advisory_xact_lock_shared(hashtext('pgqueue:process'), p_process);
  select
    -- A negative id is a SQL reader's, whose lease is its receipt.
    p_process < 0 or exists (select from pgqueue.process where id = p_process and not lost) as alive,
    exists (select from pgqueue.order_hint where queue = p_queue) as has_hints,
    exists (select from pgqueue.job where queue = p_queue and gate in ('timer', 'suspect')) as has_gated,
    exists (
      select from pgqueue.policy
      where queue = p_queue
        and (paused_until > now() or overrides <> '{}' or declared -> 'limits' <> '{}')
    ) as has_rules,
    null::timestamptz as suspect_at
  into v_state;
  if not v_state.alive then
    return;
  end if;

  -- Limits and ordering need one claim at a time. Plain queues never take this lock.
  if v_state.has_rules or v_state.has_hints then
    perform pg_advisory_xact_lock(hashtext('pgqueue:queue'), hashtext(p_queue));
    v_now := clock_timestamp();
  end if;

  if v_state.has_hints then
    v_more := pgqueue.admit_hinted(p_queue, v_now);
  end if;
  if v_state.has_gated or v_state.has_hints then
    perform pgqueue.admit_timers(p_queue, v_now);
    v_next_at := pgqueue.first_gated(p_queue, 'timer');
    if v_next_at <= v_now then
      -- The job is due but was not admitted, so another transaction has locked it. That can last, and
      -- the worker must not ask again without a pause.
      v_next_at := v_now + interval '20 ms';
    end if;
    v_state.suspect_at := pgqueue.first_gated(p_queue, 'suspect');
  end if;
  if v_state.has_rules then
    v_rules := pgqueue.queue_rules(p_queue);
    select * into v_room from pgqueue.room(p_queue, '', v_rules, v_now);
    v_limit := least(v_limit, v_room.allowance);
    v_next_at := case when v_limit > 0 then v_next_at else v_room.retry_at end;
  end if;

  if v_limit > 0 and p_suspect then
    select * into v_tids, v_doubt
    from pgqueue.lock_suspects(p_queue, v_rules, v_now, v_limit, c_most_bytes, p_max_attempts);
    v_more := true;
  elsif v_limit > 0 then
    v_ready := pgqueue.lock_ready(
      p_queue, v_now, v_limit, p_free, c_most_bytes, p_max_attempts, v_rules, p_cursors
    );
    v_tids := v_ready.tids;
    v_cursors := v_ready.cursors;
    v_more := v_more or v_ready.more;
    v_cut := v_ready.cut;
    v_next_at := least(v_next_at, v_ready.next_at);
  end if;

  if cardinality(v_tids) > 0 then
    if (v_rules -> 'rated')::boolean then
      v_start_by := v_now + p_start_window_ms * interval '1 ms';
      if not pgqueue.count_starts(p_queue, v_tids, v_rules, v_start_by) then
        v_start_by := null;
      end if;
    end if;
    select * into v_jobs, v_large from pgqueue.take_jobs(
      v_tids, p_process, p_ticket, p_queue, v_now, v_start_by, p_max_attempts, p_keep_ms
    );
  elsif v_state.has_rules and clock_timestamp() > v_now + interval '5 ms' then
    -- The wait for the queue's lock counts, since other processes spent it on the same search.
    v_wasted_ms := 1000 * date_part('epoch', clock_timestamp() - statement_timestamp());
  end if;

  reply := concat('[', json_build_object(
    'cursors', v_cursors,
    'more', v_more,
    'cut', v_cut,
    'nextInMs', pgqueue.ms_until(v_next_at),
    'wastedMs', v_wasted_ms,
    'suspects', v_state.suspect_at is not null,
    'doubt', v_doubt,
    'limited', v_rules ? 'running',
    'rated', v_start_by is not null,
    'now', pgqueue.to_micros(v_now)
  ), ',[', v_jobs, ']]');
  return next;
  if v_large is not null then
    return query select id::text, payload from pgqueue.job where ctid = any (v_large);
  end if;
end $$;
