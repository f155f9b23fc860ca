-- Locks up to `p_limit` due jobs, the most urgent priority first, of which `p_free` will start at once.
-- It says whether another claim would find `more`, and whether the batch was `cut`; see fitting_jobs.
--
-- `state` is null unless the claim holds the queue's lock; see lock_in_turns for it and for `rated`.
--
-- `cursors` is {priority: {lanes: {'': the cursor of the jobs in no group}}}. While an old snapshot
-- is open, Postgres must keep the index entries of finished jobs, and a scan from the front reads them
-- all. So known priorities are read from their cursors, and only the gaps between them are searched for
-- new ones.
create or replace function pgqueue.lock_ready(
  p_queue text, p_now timestamptz, p_limit integer, p_free integer, p_bytes bigint,
  p_max_attempts integer, p_by_kind jsonb, p_kinds jsonb, p_has_group_rules boolean, p_start_by timestamptz,
  inout state pgqueue.queue_state, inout cursors jsonb,
  out tids tid[], out more boolean, out cut boolean, out rated boolean, out next_at timestamptz
)
language plpgsql as $$
declare
  -- The same number as MOST_PRIORITIES in cursors.ts.
  c_most_priorities constant integer := 32;
  v_priority integer := -32769;
  v_next record;
  v_locked record;
  v_turns constant jsonb := state.turns;
begin
  tids := '{}';
  more := false;
  cut := false;
  rated := false;
  loop
    select
      next.priority, next.known,
      coalesce(cursors -> next.priority::text, '{"lanes": {}}') as priority_cursors,
      (
        select j.run_at from pgqueue.job j
        where j.queue_hash = pgqueue.hash_of(p_queue) and j.queue = p_queue
          and j.priority = next.priority and j.group_key = '' and j.run_at > p_now
          and j.gate is null and j.process_id is null
        order by j.run_at
        limit 1
      ) as due_at
    into v_next
    from (
      select coalesce((
        select j.priority from pgqueue.job j
        where j.queue_hash = pgqueue.hash_of(p_queue) and j.queue = p_queue and j.group_key = ''
          and j.priority > v_priority and j.priority < coalesce(known.priority, 32768)
          and j.gate is null and j.process_id is null
        order by j.priority
        limit 1
      ), known.priority) as priority, known.total as known
      from (
        select min(key::integer) filter (where key::integer > v_priority) as priority, count(*) as total
        from jsonb_object_keys(cursors || coalesce(v_turns, '{}')) key
      ) known
      -- `offset 0` keeps the planner from copying the search into each use of next.priority.
      offset 0
    ) next;
    v_priority := v_next.priority;
    exit when v_priority is null;

    if (v_turns ? v_priority::text) is not true then
      v_locked := pgqueue.lock_ungrouped(
        p_queue, v_priority, p_now, p_limit - cardinality(tids), p_free - cardinality(tids), p_bytes,
        p_max_attempts, p_by_kind, p_kinds, v_next.priority_cursors
      );
    else
      v_locked := pgqueue.lock_in_turns(
        state, v_priority, p_now, p_limit - cardinality(tids), p_free - cardinality(tids), p_bytes,
        p_max_attempts, p_by_kind, p_kinds, p_has_group_rules, p_start_by, v_next.priority_cursors
      );
      state := v_locked.state;
      rated := rated or v_locked.rated;
      next_at := least(next_at, case when v_locked.missed then p_now + interval '50 ms' end);
    end if;
    next_at := least(next_at, v_next.due_at);
    tids := tids || v_locked.tids;
    p_bytes := p_bytes - v_locked.bytes;
    more := v_locked.more;
    cut := v_locked.cut;

    -- Once the list is full, a new priority is added only if the next claim will go on there.
    if more or v_next.known < c_most_priorities or cursors ? v_priority::text then
      cursors := jsonb_set(cursors, array[v_priority::text], v_locked.priority_cursors);
    end if;
    exit when more;
  end loop;
end $$;

-- Locks up to `p_limit` due jobs of a priority that are in no group. See lock_ready.
create or replace function pgqueue.lock_ungrouped(
  p_queue text, p_priority integer, p_now timestamptz, p_limit integer, p_free integer,
  p_bytes bigint, p_max_attempts integer, p_by_kind jsonb, p_kinds jsonb, inout priority_cursors jsonb,
  out tids tid[], out bytes bigint, out cut boolean, out more boolean
)
language plpgsql as $$
declare
  v_cursor jsonb := priority_cursors #> '{lanes,""}';
  c_after_time constant timestamptz := pgqueue.from_micros(coalesce((v_cursor ->> 0)::bigint, 0));
  c_after_id constant bigint := coalesce((v_cursor ->> 1)::bigint, 0);
  v_has_last_attempt boolean;
  v_fitting integer;
begin
  select
    array_agg(ctid), coalesce(sum(payload_bytes), 0),
    bool_or(attempt + 1 >= coalesce(max_attempts, pgqueue.attempts_for(p_by_kind, kind, p_max_attempts)))
  into tids, bytes, v_has_last_attempt
  from (
    select ctid, payload_bytes, attempt, max_attempts, kind from pgqueue.job
    where queue_hash = pgqueue.hash_of(p_queue) and queue = p_queue and priority = p_priority and group_key = ''
      and (run_at, id) > (c_after_time, c_after_id) and run_at <= p_now
      and gate is null and process_id is null and pgqueue.has_kind(p_kinds, kind)
    order by run_at, id
    limit p_limit
    for update skip locked
  ) due;

  if bytes > p_bytes or (v_has_last_attempt and cardinality(tids) > p_free) then
    v_fitting := pgqueue.fitting_jobs(tids, p_free, p_bytes, p_max_attempts, p_by_kind);
    tids := coalesce(tids[:v_fitting], tids);
  end if;
  cut := v_fitting is not null;
  -- `tids` is null when nothing was due, and `=` would then make `more` null instead of false.
  more := cut or cardinality(tids) is not distinct from p_limit;

  if cardinality(tids) > 0 then
    v_cursor := pgqueue.cursor_after(tids[cardinality(tids)]);
  end if;
  if not more then
    v_cursor := pgqueue.cursor_when_drained(v_cursor, p_now);
  end if;
  priority_cursors := jsonb_set(priority_cursors, '{lanes,""}', coalesce(v_cursor, '[0, "0"]'));
end $$;

-- Locks the first due suspects that their groups' rules let start: up to `p_limit`, for one run.
--
-- `doubt` says how likely it is that one of them causes the crashes. It is 0 for a job that has been in
-- one or two crashes, as any job is whose pod is killed, and grows by one with each further crash. It
-- is highest for a last attempt after three crashes. Each step of doubt makes the batch eight times
-- smaller, so that the guilty job soon runs alone. SuspectPacer spaces out the runs by the same number.
create or replace function pgqueue.lock_suspects(
  p_queue text, p_limits jsonb, p_running jsonb, p_now timestamptz, p_limit integer, p_bytes bigint,
  p_max_attempts integer, p_by_kind jsonb, p_kinds jsonb, out tids tid[], out groups text[], out doubt integer
)
language plpgsql as $$
declare
  c_most_doubt constant integer := 8;
begin
  with locked as materialized (
    select
      j.ctid as tid, j.id, j.run_at, j.group_key, j.payload_bytes, room.allowance,
      case
        when j.crashes > 2
          and j.attempt + 1 >= coalesce(j.max_attempts, pgqueue.attempts_for(p_by_kind, j.kind, p_max_attempts))
        then c_most_doubt
        else least(greatest(j.crashes - 2, 0), c_most_doubt)
      end as own_doubt
    from pgqueue.job j
    cross join lateral (
      select case when j.group_key <> '' then
        (select allowance from pgqueue.room(p_queue, j.group_key, p_limits, (p_running ->> j.group_key)::integer, p_now))
      end as allowance
    ) room
    where j.queue = p_queue and j.gate = 'suspect' and j.run_at <= p_now and j.process_id is null
      and pgqueue.has_kind(p_kinds, j.kind) and coalesce(room.allowance, 1) > 0
    order by j.run_at, j.id
    limit p_limit
    for update of j skip locked
  )
  select
    coalesce(array_agg(tid order by position), '{}'), array_agg(group_key) filter (where group_key <> ''),
    max(doubt_so_far)
  into tids, groups, doubt
  from (
    select
      tid, group_key, allowance,
      row_number() over in_order as position,
      max(own_doubt) over in_order as doubt_so_far,
      sum(payload_bytes) over in_order - payload_bytes as bytes_before,
      row_number() over (partition by group_key order by run_at, id) as position_in_group
    from locked
    window in_order as (order by run_at, id)
  ) ranked
  where position <= greatest(1, p_limit / 8 ^ doubt_so_far)
    and position_in_group <= coalesce(allowance, p_limit) and bytes_before < p_bytes;
end $$;

-- How many of these locked jobs a claim may take, or null for all. It stops where it has used up
-- `p_bytes`, or before a job on its last attempt that would not get one of the `p_free` slots: a
-- crash must not spend a last attempt in a buffer.
create or replace function pgqueue.fitting_jobs(
  p_tids tid[], p_free integer, p_bytes bigint, p_max_attempts integer, p_by_kind jsonb
) returns integer
language plpgsql as $$
begin
  return (
    select position - 1
    from (
      select
        t.position,
        j.attempt + 1 >= coalesce(j.max_attempts, pgqueue.attempts_for(p_by_kind, j.kind, p_max_attempts)) as is_last_attempt,
        sum(j.payload_bytes) over (order by t.position) - j.payload_bytes as bytes_before
      from unnest(p_tids) with ordinality t (tid, position)
      join pgqueue.job j on j.ctid = t.tid
    ) batch
    where bytes_before >= p_bytes or (is_last_attempt and position > p_free)
    order by position
    limit 1
  );
end $$;

-- The `maxAttempts` of a kind's handler, which is `p_rest` unless `p_by_kind` has another.
create or replace function pgqueue.attempts_for(p_by_kind jsonb, p_kind text, p_rest integer) returns integer
language sql immutable as $$
  select coalesce((p_by_kind -> p_kind -> 0)::integer, p_rest)
$$;

-- A lane's cursor just after one of its jobs.
create or replace function pgqueue.cursor_after(p_tid tid) returns jsonb
language plpgsql as $$
begin
  return (select jsonb_build_array(pgqueue.to_micros(run_at), id::text) from pgqueue.job where ctid = p_tid);
end $$;

-- The cursor of an ungrouped lane that has no due job left: a second before now, so that later claims
-- skip the dead index entries up to there. If an earlier job commits late, its wake-up rewinds the
-- cursor.
create or replace function pgqueue.cursor_when_drained(p_cursor jsonb, p_now timestamptz) returns jsonb
language sql stable as $$
  select greatest(p_cursor, jsonb_build_array(pgqueue.to_micros(p_now) - 1000000, '0'))
$$;
