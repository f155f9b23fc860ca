-- Public: takes up to `max_jobs` due jobs, of these `kinds` or of any, which nobody else gets for `visibility`.
--
-- Each job has a lease of its own, in `receipt`. A reader has a negative process id and no row in
-- `process`, so neither rescues, elections nor the list of processes know about it.
--
-- No wake-up tells a reader of a job that commits late, so a read starts at the front of the queue. There,
-- an old snapshot keeps an index entry of every finished job. A read that has passed many leaves a
-- bookmark in its session, from which the next few go on: for at most a second, and while they find jobs.
create or replace function pgqueue.read_jobs(
  queue text, visibility interval default '30 s', max_jobs integer default 1, kinds text[] default null
) returns table (
  id bigint, receipt uuid, payload json, attempt integer, max_attempts integer, "group" text,
  meta jsonb, created_at timestamptz, expires_at timestamptz, kind text
)
language plpgsql :pinned_plans as $$
declare
  c_most_bytes constant bigint := 64 * 2 ^ 20;
  -- close_reads may look at every job of a claim each time that one is finished.
  c_largest_claim constant integer := 100;
  c_process constant integer := -pg_backend_pid();
  -- How many such entries a read may pass on average, and how many it may read for a job that it takes.
  c_entries_per_read constant integer := 50;
  c_entries_per_job constant integer := 4;
  v_queue text := pgqueue.checked_queue_name(queue);
  v_setting text := 'nestjs_pg_queue.bookmark_' || to_hex(hashtextextended(concat('pgqueue:', v_queue, kinds), 0));
  -- {reads, until, cursors}, where `reads` counts the one that left it.
  v_bookmark jsonb := nullif(current_setting(v_setting, true), '');
  -- Null unless this read starts at the front.
  v_passed bigint;
  v_visible_ms bigint := pgqueue.checked_interval(visibility, 'read_jobs.visibility', 1);
  v_left integer := pgqueue.checked_integer(coalesce(to_jsonb(max_jobs), 'null'), 'read_jobs.max_jobs', 1, 1000);
  v_now timestamptz := clock_timestamp();
  v_state record;
  v_cursors jsonb := '{}';
  v_declared jsonb;
  -- On a list, `?` works as on an object's keys.
  v_kinds jsonb := pgqueue.checked_text_list(to_jsonb(kinds), 'read_jobs.kinds', 1000, 200);
  v_suspect boolean := false;
  v_claim record;
  v_expires_at timestamptz;
  v_taken integer;
  v_bytes bigint := 0;
  v_misses integer := 0;
begin
  if current_setting('transaction_isolation') not like 'read %' then
    perform pgqueue.refuse('INVALID_STATE',
      'read_jobs needs READ COMMITTED: an older snapshot would let it exceed the queue''s limits.');
  end if;

  if (v_bookmark -> 'reads')::bigint > 1 and (v_bookmark -> 'until')::bigint > pgqueue.epoch_ms(v_now) then
    v_cursors := v_bookmark -> 'cursors';
    select p.declared into v_declared from pgqueue.policy p where p.queue = v_queue and p.group_key = '';
  else
    v_passed := pgqueue.lane_entries_read();
    select * into v_state from pgqueue.reader_state(v_queue, v_now);
    if v_state.has_expired then
      perform pgqueue.expire_receipts(v_queue);
      v_now := clock_timestamp();
      select * into v_state from pgqueue.reader_state(v_queue, v_now);
    end if;
    -- Readers poll, and an idle poll should not take the lock of a queue that has rules.
    if v_state.is_paused or not ((v_state.first_at <= v_now) is true or pgqueue.is_worth_reading(v_queue, v_now)) then
      return;
    end if;
    v_declared := v_state.declared;
    v_suspect := v_state.has_suspect;
    -- The cursors of the priorities that have run dry still keep a claim off their finished jobs.
    if v_bookmark is not null then
      select coalesce(jsonb_object_agg(key, value), '{}') into v_cursors from jsonb_each(v_bookmark -> 'cursors')
      where (key::integer >= v_state.first_priority) is not true;
    end if;
    -- A cursor lets a plain queue be claimed the short way.
    if v_state.first_at is not null then
      v_cursors := v_cursors || jsonb_build_object(v_state.first_priority, '{"lanes": {"": [0, "0"]}}'::jsonb);
    end if;
  end if;

  -- A claim looks at only a few groups, so one that finds nothing may not be the end.
  loop
    v_claim := pgqueue.claim_for_reader(
      c_process, v_queue, case when v_suspect then 1 else least(v_left, c_largest_claim) end, v_suspect,
      v_declared, v_kinds, v_cursors
    );
    v_cursors := v_claim.cursors;
    if v_claim.job_ids is null then
      v_misses := v_misses + 1;
      exit when not (v_claim.more or v_suspect) or v_misses >= 32;
    else
      v_expires_at := clock_timestamp() + v_visible_ms * interval '1 ms';
      return query
      with taken as (
        select j.*, gen_random_uuid() as receipt_id
        from unnest(v_claim.job_ids) claimed (job_id)
        cross join lateral (
          select
            j.id, j.ticket, j.payload, j.attempt, coalesce(j.max_attempts, j.handler_max_attempts) as max_attempts,
            j.group_key, j.meta, j.created_at, j.kind, v_claim.is_limited or j.ordering_key is not null as makes_room
          from pgqueue.job j
          where j.id = claimed.job_id and j.compensates_id is null and (j.deadline <= j.started_at) is not true
          -- This keeps it a look-up by primary key, in the order of the claim.
          offset 0
        ) j
      ), stored as (
        insert into pgqueue.receipt (id, job_id, process_id, ticket, queue, expires_at, makes_room, last_job_id)
        select
          t.receipt_id, t.id, c_process, t.ticket, v_queue, v_expires_at, t.makes_room,
          v_claim.job_ids[cardinality(v_claim.job_ids)]
        from taken t
      )
      select
        t.id, t.receipt_id, t.payload, t.attempt, t.max_attempts, nullif(t.group_key, '') collate "default",
        coalesce(t.meta, '{}'), t.created_at, v_expires_at, t.kind collate "default"
      from taken t;
      get diagnostics v_taken = row_count;
      if v_taken < cardinality(v_claim.job_ids) then
        perform pgqueue.pass_over(c_process, v_claim.job_ids);
      end if;

      v_left := v_left - v_taken;
      -- A job that may have been killing workers goes out alone.
      exit when v_left = 0 or v_suspect or not v_claim.more;
      v_bytes := v_bytes + (select sum(j.payload_bytes) from pgqueue.job j where j.id = any (v_claim.job_ids));
      exit when v_bytes >= c_most_bytes;
    end if;
    v_suspect := false;
  end loop;

  if v_left = max_jobs and v_bookmark is not null then
    -- A job may wait behind the bookmark: look from the front, and failing that with no cursor at all.
    perform set_config(v_setting, case when v_passed is null then (v_bookmark - 'reads')::text else '' end, false);
    return query select * from pgqueue.read_jobs(queue, visibility, max_jobs, kinds);
    return;
  elsif v_passed is not null then
    v_passed := pgqueue.lane_entries_read() - v_passed - c_entries_per_job * (max_jobs - v_left);
    v_bookmark := jsonb_build_object('reads', v_passed / c_entries_per_read, 'until', pgqueue.epoch_ms(v_now) + 1000);
  end if;
  if (v_bookmark -> 'reads')::bigint > 1 then
    perform set_config(v_setting, (
      v_bookmark || jsonb_build_object('reads', (v_bookmark -> 'reads')::bigint - 1, 'cursors', v_cursors)
    )::text, false);
  end if;
end $$;

-- How many entries of the lanes' indexes this session has read lately. It grows within a statement.
create or replace function pgqueue.lane_entries_read() returns bigint
language sql as $$
  select pg_stat_get_xact_tuples_returned('pgqueue.job_ready'::regclass)
    + pg_stat_get_xact_tuples_returned('pgqueue.job_grouped'::regclass)
$$;

-- False if a claim would surely find nothing, since none of the queue's jobs is due. It looks at every
-- priority, so a read asks only if the queue's first job does not settle it.
create or replace function pgqueue.is_worth_reading(p_queue text, p_now timestamptz) returns boolean
language plpgsql as $$
begin
  return exists (select from pgqueue.order_hint where queue = p_queue)
    or exists (select from pgqueue.job_hint where queue = p_queue)
    or exists (select from pgqueue.lane_fronts(p_queue) where coalesce(run_at, p_now) <= p_now)
    or (least(pgqueue.first_gated(p_queue, 'timer'), pgqueue.first_gated(p_queue, 'suspect')) <= p_now) is true;
end $$;

-- What a read must know about its queue before it claims, as one row. `first_priority` and `first_at`
-- are those of its first waiting job in no group. It is written so that the planner folds it into
-- its caller.
create or replace function pgqueue.reader_state(p_queue text, p_now timestamptz)
returns table (
  has_expired boolean, has_suspect boolean, is_paused boolean, declared jsonb,
  first_priority smallint, first_at timestamptz
)
language sql stable as $$
  select
    exists (select from pgqueue.receipt where queue = p_queue and expires_at <= p_now),
    exists (
      select from pgqueue.job where queue = p_queue and gate = 'suspect' and run_at <= p_now and process_id is null
    ),
    (p.paused_until > p_now) is true, p.declared, first.priority, first.run_at
  from (select) one
  left join pgqueue.policy p on p.queue = p_queue and p.group_key = ''
  left join (
    select priority, run_at from pgqueue.job
    where queue_hash = pgqueue.hash_of(p_queue) and queue = p_queue
      and group_key = '' and gate is null and process_id is null
    order by priority, run_at
    limit 1
  ) first on true
$$;

-- Claims up to `p_limit` jobs under the options of the queue's last handlers. `job_ids` is null if
-- there are none, and `is_limited` says whether the queue limits how many run at once.
create or replace function pgqueue.claim_for_reader(
  p_process integer, p_queue text, p_limit integer, p_suspect boolean, p_declared jsonb, p_kinds jsonb,
  inout cursors jsonb, out job_ids bigint[], out more boolean, out is_limited boolean
)
language plpgsql as $$
declare
  v_ticket bigint := nextval('pgqueue.read_ticket');
  v_reply text;
  v_summary jsonb;
begin
  select reply into v_reply from pgqueue.claim_jobs_for(
    p_process, v_ticket, p_queue, p_limit => p_limit, p_free => p_limit,
    p_max_attempts => coalesce((p_declared -> 'maxAttempts')::integer, :default_max_attempts),
    p_keep_ms => coalesce((p_declared -> 'keepMs')::bigint, :default_keep_ms),
    p_cursors => cursors, p_suspect => p_suspect, p_start_window_ms => 0,
    p_kinds => p_kinds, p_by_kind => p_declared -> 'byKind'
  )
  where large_payload is null;
  -- This is the ClaimReply. The operator -> would fail on a payload with NUL in the jobs after it.
  v_summary := (select json_array_elements(v_reply::json) limit 1);
  cursors := v_summary -> 'cursors';
  more := v_summary -> 'more';
  is_limited := v_summary @> '{"limited": true}';
  select c.job_ids into job_ids from pgqueue.claim c where c.process_id = p_process and c.ticket = v_ticket;
end $$;

-- Puts back the compensating jobs of a reader's claim for a second, with their attempts and starts unused.
-- Only a handler's code can undo steps. A reader would see the failed job's payload, and do that work again.
-- Jobs that were past their deadline go back too, which ends them.
create or replace function pgqueue.pass_over(p_process integer, p_ids bigint[]) returns void
language plpgsql as $$
declare
  v_ids bigint[];
  v_tickets bigint[];
  v_returns jsonb;
begin
  select array_agg(id), array_agg(distinct ticket), jsonb_object_agg(id, '{"delayMs": 1000}'::jsonb)
  into v_ids, v_tickets, v_returns
  from pgqueue.job where id = any (p_ids) and (compensates_id is not null or deadline <= started_at);
  perform pgqueue.refund_starts(p_process, v_tickets, v_ids);
  perform pgqueue.return_jobs(p_process, v_tickets, v_returns);
  perform pgqueue.close_reads(array[p_process], v_tickets, null);
end $$;
