-- Claims up to `p_limit` jobs of one queue for a process, of which `p_free` will start at once.
-- With `p_suspect` it claims the suspects of one run instead. Under a rate limit, the process promises
-- to start the jobs within `p_start_window_ms` of asking, or to hand them back. Jobs that start for the
-- first time keep the handler's `p_version`. See Kinds for `p_kinds` and `p_by_kind`.
--
-- The first row's `reply` is JSON text, put together by hand so that payloads are not parsed again;
-- see ClaimReply. Each further row is a job's id and its large payload. A lost process gets no rows.
create or replace function pgqueue.claim_jobs_for(
  p_process integer, p_ticket bigint, p_queue text, p_limit integer, p_free integer,
  p_max_attempts integer, p_keep_ms bigint, p_cursors jsonb, p_suspect boolean, p_start_window_ms integer,
  p_version integer default 1, p_kinds jsonb default null, p_by_kind jsonb default null
) returns table (reply text, large_payload json)
language plpgsql :pinned_plans as $$
declare
  -- A claim stops once its payloads add up to this: 4 MiB, and up to 16 for a worker that is quick
  -- enough to ask for many jobs.
  c_most_bytes constant bigint := 16384 * least(greatest(p_limit, 256), 1024);
  -- How soon a worker asks again when it could not get a lock.
  c_blocked_ms constant integer := 500;
  v_plain record;
  v_queue record;
  -- Null unless the claim holds the queue's lock.
  v_state pgqueue.queue_state;
  v_is_locked boolean;
  v_is_behind boolean;
  v_is_blocked boolean;
  v_step record;
  -- Taken before the rules are read, so that a job enqueued after a pause is not yet due.
  v_now timestamptz := clock_timestamp();
  v_limit integer := p_limit;
  v_tids tid[] := '{}';
  v_cursors jsonb := p_cursors;
  v_more boolean := false;
  v_cut boolean := false;
  v_next_at timestamptz;
  v_start_by timestamptz;
  v_is_rated boolean := false;
  v_doubt integer;
  v_jobs text;
  v_large tid[];
begin
  -- retire_process takes this lock exclusively, so a process cannot claim while its jobs are being
  -- rescued.
  perform pg_advisory_xact_lock_shared(hashtext('pgqueue:process'), p_process);
  if not p_suspect and p_kinds is null and p_by_kind is null then
    v_plain := pgqueue.claim_plain(
      p_process, p_ticket, p_queue, p_limit, p_free, c_most_bytes, p_max_attempts, p_keep_ms, p_cursors, p_version
    );
    reply := v_plain.reply;
    if reply is not null then
      return next;
      if v_plain.large is not null then
        return query select id::text, payload from pgqueue.job where ctid = any (v_plain.large);
      end if;
      return;
    end if;
  end if;

  -- A negative id is a SQL reader's, whose lease is its receipt.
  if p_process >= 0 and not exists (select from pgqueue.process where id = p_process and not lost) then
    return;
  end if;

  -- Groups, limits and ordering need one claim at a time. Plain queues never take this lock.
  v_queue := pgqueue.read_queue(p_queue, v_now, p_suspect);
  if v_queue.needs_lock then
    -- A reader holds its locks until it commits. A worker gives up soon, since the claims of its
    -- process's other queues wait behind this one.
    if p_process < 0 then
      perform pg_advisory_xact_lock(hashtext('pgqueue:queue'), hashtext(p_queue));
    elsif not pgqueue.try_queue_lock(p_queue) then
      reply := concat('[', json_build_object(
        'cursors', p_cursors, 'more', false, 'cut', false, 'nextInMs', c_blocked_ms, 'suspects', false,
        'blocked', true, 'rated', false, 'now', pgqueue.to_micros(v_now)
      ), ',[]]');
      return next;
      return;
    end if;
    v_now := clock_timestamp();
    v_queue := pgqueue.read_queue(p_queue, v_now, p_suspect);
  end if;
  v_is_locked := v_queue.needs_lock;

  if v_is_locked then
    v_step := pgqueue.update_queue(
      v_queue.state, v_queue.limits, v_queue.has_group_rules, v_queue.has_lane_hints, v_queue.has_order_hints,
      v_queue.has_job_hints, v_queue.snapshot, v_now
    );
    v_state := v_step.state;
    if v_state.passed_by <> pgqueue.hash_of(coalesce(p_kinds::text, '')) then
      -- This worker may have the kinds that the lanes wait for; see visit_lanes.
      v_state.passed_by := null;
      v_state.wake_at := '-infinity';
      v_state := pgqueue.wake_lanes(v_state, 'infinity');
      v_state.wake_at := (v_step.state).wake_at;
    end if;
    v_is_behind := v_step.more;
    v_more := v_is_behind;
    if v_queue.has_group_rules or v_queue.limits @? '$.*.name' then
      if p_process < 0 then
        perform pgqueue.lock_budgets(array[p_queue]);
      else
        v_is_blocked := not pgqueue.try_budget_locks(p_queue);
      end if;
    end if;
    -- The window begins when the process asks, so any later moment errs on the slow side.
    v_start_by := clock_timestamp() + p_start_window_ms * interval '1 ms';
    select least(v_limit, allowance), retry_at into v_limit, v_next_at
    from pgqueue.room(p_queue, '', v_state.limits, v_state.running_total, v_now);
    if v_is_blocked then
      v_limit := 0;
      v_next_at := clock_timestamp() + c_blocked_ms * interval '1 ms';
    end if;
  end if;

  if v_limit > 0 and p_suspect then
    v_step := pgqueue.lock_suspects(
      p_queue, v_state.limits, v_state.running, v_now, v_limit, c_most_bytes, p_max_attempts, p_by_kind, p_kinds
    );
    v_tids := v_step.tids;
    v_doubt := v_step.doubt;
    v_more := true;
    if v_is_locked and v_step.groups is not null then
      v_state.started := case when v_state.running is not null then v_step.groups end;
      v_is_rated := pgqueue.count_starts(p_queue, v_step.groups, v_state.limits, v_start_by, 1);
    end if;
  elsif v_limit > 0 then
    v_step := pgqueue.lock_ready(
      p_queue, v_now, v_limit, p_free, c_most_bytes, p_max_attempts, p_by_kind, p_kinds,
      v_queue.has_group_rules, v_start_by, v_state, p_cursors
    );
    v_state := v_step.state;
    v_tids := v_step.tids;
    v_cursors := v_step.cursors;
    v_more := v_more or v_step.more;
    v_cut := v_step.cut;
    v_is_rated := v_step.rated;
    v_next_at := v_step.next_at;
  end if;

  if cardinality(v_tids) > 0 then
    if v_state.limits ? 'rateLimit' then
      v_is_rated := pgqueue.count_starts(p_queue, '{""}', v_state.limits, v_start_by, cardinality(v_tids));
    end if;
    v_state.running_total := v_state.running_total + cardinality(v_tids);
    select * into v_jobs, v_large from pgqueue.take_jobs(
      v_tids, p_process, p_ticket, p_queue, v_now, case when v_is_rated then v_start_by end, p_max_attempts,
      p_keep_ms, p_version, v_state.running_total is not null, p_by_kind
    );
  end if;

  if v_state.running_total >= (v_state.limits ->> 'globalConcurrency')::integer then
    -- Another claim would find no room, and the next job that stops wakes the queue.
    v_limit := 0;
    v_more := v_is_behind;
  end if;

  if not v_is_locked then
    v_state := v_queue.state;
  elsif v_state is distinct from v_queue.state then
    perform pgqueue.save_queue(v_state, v_queue.state_tid, v_state.sweep_at <> (v_queue.state).sweep_at);
  end if;
  if v_limit > 0 then
    -- A timer that is still due may be locked for long, and the worker must not ask again without a pause.
    v_next_at := least(v_next_at, v_state.wake_at, case
      when v_state.timer_at <= v_now then v_now + interval '20 ms' else v_state.timer_at
    end);
  end if;
  if v_limit <= 0 and v_state.running_total > 0 or v_state.full_lanes <> '{}' then
    v_next_at := least(v_next_at, v_state.recount_at);
  end if;

  reply := concat('[', json_build_object(
    'cursors', v_cursors,
    'more', v_more,
    'cut', v_cut,
    'nextInMs', pgqueue.ms_until(v_next_at),
    'suspects', pgqueue.first_gated(p_queue, 'suspect', p_kinds) is not null,
    'doubt', v_doubt,
    'blocked', v_is_blocked,
    'limited', v_state.running_total is not null,
    'rated', v_is_rated,
    'now', pgqueue.to_micros(v_now)
  ), ',[', v_jobs, ']]');
  return next;
  if v_large is not null then
    return query select id::text, payload from pgqueue.job where ctid = any (v_large);
  end if;
end $$;

-- Makes a process the owner of jobs that the claim has locked, and records the claim. `jobs` lists them
-- with commas between, each as the JSON of a ClaimedJob. A large payload would be copied several times
-- on its way into that text, so the text has null instead, and `large` has the tids of those jobs.
create or replace function pgqueue.take_jobs(
  p_tids tid[], p_process integer, p_ticket bigint, p_queue text, p_now timestamptz,
  p_start_by timestamptz, p_max_attempts integer, p_keep_ms bigint, p_version integer,
  p_counted boolean default false, p_by_kind jsonb default null, out jobs text, out large tid[]
)
language plpgsql as $$
declare
  c_most_inline_bytes constant integer := 500;
  c_most_with_steps constant integer := 2;
  v_ids bigint[];
  v_watched bigint[];
begin
  with taken as (
    update pgqueue.job j set
      process_id = p_process,
      ticket = p_ticket,
      started_at = p_now,
      attempt = j.attempt + 1,
      handler_max_attempts = pgqueue.attempts_for(p_by_kind, j.kind, p_max_attempts),
      handler_keep_ms = p_keep_ms,
      version = coalesce(j.version, case
        when j.started_at is null then nullif(coalesce((p_by_kind -> j.kind -> 1)::integer, p_version), 1)
      end),
      counted = nullif(p_counted, false),
      -- A debounced job that has started can no longer be replaced: the next call makes a new one.
      dedupe_key = case when not starts_with(j.dedupe_key, 'd') then j.dedupe_key end
    -- A join, unlike `ctid = any`, fetches the rows in the order of `p_tids`, which is the order of
    -- starting.
    from unnest(p_tids) t (tid)
    where j.ctid = t.tid
    -- Each argument of concat_ws costs a copy, so the brackets are added below. It leaves out a null.
    returning j.id, j.watched, j.ctid as tid, j.payload_bytes, concat_ws(
      ',', pgqueue.id_json(j.id), j.attempt, (date_part('epoch', p_now - j.created_at) * 1000000)::bigint,
      case when j.run_at = j.created_at then 0 else (date_part('epoch', j.run_at) * 1000)::bigint end,
      case when j.payload_bytes > c_most_inline_bytes then 'null' else j.payload end,
      case
        when j.has_steps or j.max_attempts is not null or j.meta is not null or j.flow_id is not null or j.version > 1
          or j.deadline is not null or j.backoff is not null
        then concat_ws(',', to_json(j.group_key), coalesce(to_json(j.ordering_key), 'null'), concat(
          -- A member that is null is left out, with its name.
          '{"inFlow":', (j.flow_id is not null)::text, ',"maxAttempts":' || j.max_attempts::text,
          ',"backoff":' || j.backoff::text, ',"meta":' || j.meta::text, ',"hasSteps":' || j.has_steps::text,
          -- This spares a resumed job a round trip. The jobs of a larger claim share one instead.
          ',"steps":' || case when j.has_steps and cardinality(p_tids) <= c_most_with_steps
            then :on_claim(j.id, j.compensates_id)
          end::text,
          ',"version":' || j.version::text, ',"compensatesId":"' || j.compensates_id::text || '"',
          ',"deadline":' || (1000 * date_part('epoch', j.deadline))::text, '}'
        ))
        when j.group_key <> '' or j.ordering_key is not null then concat_ws(
          ',', to_json(j.group_key), coalesce(to_json(j.ordering_key), 'null'), case when j.kind is not null then 'null' end
        )
        when j.kind is not null then 'null,null,null'
      end,
      to_json(j.kind)
    ) as encoded
  )
  select
    concat('[', string_agg(encoded, '],['), ']'), array_agg(tid) filter (where payload_bytes > c_most_inline_bytes),
    array_agg(id), array_agg(id) filter (where watched)
  into jobs, large, v_ids, v_watched
  from taken;

  insert into pgqueue.claim (process_id, ticket, queue, start_by, job_ids, unrecorded)
  values (p_process, p_ticket, p_queue, p_start_by, v_ids, cardinality(v_ids));

  if v_watched is not null then
    perform pgqueue.announce(v_watched);
  end if;
end $$;
