-- Locks up to `p_limit` due jobs of a priority at which lanes have turns. The jobs in no group share
-- one turn. With `more`, lower priorities must wait. `rated` says that a group's rate limit counted jobs.
create or replace function pgqueue.lock_in_turns(
  inout state pgqueue.queue_state, p_priority integer, p_now timestamptz, p_limit integer, p_free integer,
  p_bytes bigint, p_max_attempts integer, p_by_kind jsonb, p_kinds jsonb, p_has_group_rules boolean,
  p_start_by timestamptz, inout priority_cursors jsonb,
  out tids tid[], out bytes bigint, out cut boolean, out more boolean, out rated boolean, out missed boolean
)
language plpgsql as $$
declare
  -- A large claim is over within milliseconds, so longer turns in it are fair enough, and cheaper.
  c_most_sharing constant integer := 64;
  c_deadline constant timestamptz := clock_timestamp() + interval '100 ms';
  c_key constant text := p_priority;
  -- Where all groups have the same limits and no rate, their room needs no look-up.
  c_are_alike constant boolean := not (p_has_group_rules or state.limits ? 'groupRateLimit');
  v_has_ungrouped boolean := true;
  v_lanes integer;
  v_last_turn bigint;
  v_share integer;
  v_spare integer := 0;
  v_seen tid[] := '{}';
  v_ungrouped record;
  v_visit record;
begin
  tids := '{}';
  bytes := 0;
  cut := false;
  rated := false;
  missed := false;
  loop
    select count(*), max(turn) into v_lanes, v_last_turn
    from (
      select turn from pgqueue.lane
      where queue_hash = pgqueue.hash_of(state.queue) and queue = state.queue and priority = p_priority
        and turn > (state.turns -> c_key ->> 0)::bigint
      order by turn
      limit least(p_limit - cardinality(tids), c_most_sharing)
    ) next_lanes;
    v_share := ceil((p_limit - cardinality(tids)) / greatest(v_lanes, 1.0));

    if v_has_ungrouped and (v_lanes = 0 or (state.turns -> c_key ->> 1)::bigint < v_last_turn) then
      v_ungrouped := pgqueue.lock_ungrouped(
        state.queue, p_priority, p_now, v_share, p_free - cardinality(tids), p_bytes - bytes, p_max_attempts,
        p_by_kind, p_kinds, priority_cursors
      );
      tids := tids || v_ungrouped.tids;
      bytes := bytes + v_ungrouped.bytes;
      cut := v_ungrouped.cut;
      priority_cursors := v_ungrouped.priority_cursors;
      v_has_ungrouped := v_ungrouped.more;
      state.turns := jsonb_set(state.turns, array[c_key, '1'], to_jsonb(pgqueue.turn_of(state.round + 1, true, 0)));
    end if;
    more := cut or cardinality(tids) = p_limit;
    if v_lanes = 0 then
      state.turns := state.turns - c_key;
    end if;
    exit when more or v_lanes = 0;

    if state.started is not null then
      state := pgqueue.update_running(state, null);
    end if;
    v_visit := pgqueue.visit_lanes(
      state, p_priority, p_now, p_limit - cardinality(tids), v_share, v_spare, p_free - cardinality(tids),
      p_bytes - bytes, p_max_attempts, p_by_kind, p_kinds, c_are_alike, v_seen
    );
    v_seen := v_visit.seen;
    -- Lanes that give nothing come in crowds, as when thousands of groups have been paused.
    v_spare := least(4 * v_spare + 2, 2000);
    state := v_visit.state;
    tids := tids || v_visit.tids;
    bytes := bytes + v_visit.bytes;
    cut := v_visit.cut;
    missed := missed or v_visit.missed;
    -- The next visit to a group must find these jobs counted.
    state.started := case when state.running is not null then v_visit.groups end;
    if v_visit.groups is not null and not c_are_alike then
      rated := pgqueue.count_starts(state.queue, v_visit.groups, state.limits, p_start_by, 1) or rated;
    end if;
    more := cut or cardinality(tids) = p_limit or clock_timestamp() > c_deadline;
    exit when more;
  end loop;
end $$;

-- Visits the lanes of one priority in turn, each at most once, and locks up to `p_share` jobs of each
-- until it has `p_limit`. It passes up to `p_spare` lanes that give nothing. A visited lane goes to the
-- back, waits for its group's rules, or becomes idle. With `p_are_alike`, no group has a rate limit or
-- rules of its own. `missed` says that a job could not be locked, so a later claim must look again.
--
-- All workers share a lane's cursor, so it stops at the first job of a kind that this worker lacks. A lane
-- with only such jobs waits for a claim with other kinds. The jobs behind a stopped cursor would be found
-- again by this claim's next visit, so `seen` lists them.
create or replace function pgqueue.visit_lanes(
  inout state pgqueue.queue_state, p_priority integer, p_now timestamptz, p_limit integer, p_share integer,
  p_spare integer, p_free integer, p_bytes bigint, p_max_attempts integer, p_by_kind jsonb, p_kinds jsonb,
  p_are_alike boolean, inout seen tid[],
  out tids tid[], out groups text[], out bytes bigint, out cut boolean, out missed boolean
)
language plpgsql as $$
declare
  c_queue constant text := state.queue;
  c_hash constant bigint := pgqueue.hash_of(c_queue);
  c_round constant bigint := state.round + 1;
  c_limits constant jsonb := state.limits;
  c_running constant jsonb := state.running;
  c_concurrency constant integer := c_limits ->> 'groupConcurrency';
  c_served constant bigint := state.turns -> p_priority::text ->> 0;
  -- In parallel: an entry for each job that a lane offers, and one for each lane that offers none.
  v_lanes tid[];
  v_shares integer[];
  v_retry_ats timestamptz[];
  v_tids tid[];
  v_run_ats timestamptz[];
  v_ids bigint[];
  v_has_last_attempt boolean;
  v_fitting integer;
  -- How many of those entries count, and whether the last lane may have had more to offer.
  v_used integer;
  v_is_short boolean;
  v_visited record;
  v_locked tid[];
begin
  select
    array_agg(lane_tid), array_agg(share), array_agg(retry_at), array_agg(tid), array_agg(run_at), array_agg(id),
    array_agg(group_key) filter (where id is not null), coalesce(sum(payload_bytes), 0), bool_or(is_last_attempt)
  into v_lanes, v_shares, v_retry_ats, v_tids, v_run_ats, v_ids, groups, bytes, v_has_last_attempt
  from (
    -- A lateral join keeps the order of its left side, and the limit stops it early.
    select l.tid as lane_tid, l.group_key, own.share, room.retry_at, j.*
    from (
      select ctid as tid, group_key, from_at, from_id from pgqueue.lane
      where queue_hash = c_hash and queue = c_queue and priority = p_priority and turn > c_served
      order by turn
    ) l
    left join lateral (
      select * from pgqueue.room(c_queue, l.group_key, c_limits, (c_running ->> l.group_key)::integer, p_now)
      where not p_are_alike
      offset 0
    ) room on true
    cross join lateral (
      select greatest(0, least(p_share, case when p_are_alike
        then c_concurrency - coalesce((c_running ->> l.group_key)::integer, 0)
        else room.allowance
      end)) as share
      offset 0
    ) own
    left join lateral (
      select
        ctid as tid, run_at, id, payload_bytes,
        attempt + 1 >= coalesce(max_attempts, pgqueue.attempts_for(p_by_kind, kind, p_max_attempts)) as is_last_attempt
      from pgqueue.job
      -- `group_key > ''` repeats the predicate of job_grouped, which a cached plan cannot infer.
      where queue_hash = c_hash and queue = c_queue and priority = p_priority
        and group_key > '' and group_key = l.group_key
        and (run_at, id) >= (l.from_at, l.from_id) and gate is null and process_id is null
        and pgqueue.has_kind(p_kinds, kind) and ctid <> all (seen)
      order by run_at, id
      limit own.share
    ) j on true
    limit p_limit + p_spare
  ) offered;

  tids := (array_remove(v_tids, null))[:p_limit];
  if bytes > p_bytes or (v_has_last_attempt and cardinality(tids) > p_free) then
    v_fitting := pgqueue.fitting_jobs(tids, p_free, p_bytes, p_max_attempts, p_by_kind);
    tids := coalesce(tids[:v_fitting], tids);
  end if;
  cut := v_fitting is not null;
  groups := nullif(groups[:cardinality(tids)], '{}');
  v_is_short := cut or cardinality(tids) = p_limit;
  v_used := case
    when not v_is_short then cardinality(v_lanes)
    when tids <> '{}' then array_position(v_tids, tids[cardinality(tids)])
  end;
  v_is_short := v_is_short or v_used = p_limit + p_spare;

  with visited as (
    update pgqueue.lane l set
      round = c_round,
      turn = case
        when v.has_filled then pgqueue.turn_of(c_round, true, i)
        -- A lane whose turn was cut short stays first, or it could be the short one every time.
        when v.is_short then l.turn
      end,
      wake_at = case when passed.id is not null and not (v.has_filled or v.is_short) then 'infinity' else v_retry_ats[i] end,
      idle_since = case when v_shares[i] > 0 and not (v.has_filled or v.is_short) and passed.id is null then p_now end,
      from_at = coalesce(passed.run_at, v_run_ats[i], l.from_at),
      from_id = coalesce(passed.id, v_ids[i] + 1, l.from_id)
    from (
      -- Each lane's last entry.
      select
        i, v_ids[i] is not null and (v_lanes[i - v_shares[i] + 1] = v_lanes[i]) is true as has_filled,
        v_ids[i] is not null and v_is_short and i = v_used as is_short
      from generate_series(1, v_used) i
      where i = v_used or v_lanes[i] <> v_lanes[i + 1]
    ) v
    left join lateral (
      select j.run_at, j.id from pgqueue.lane own, lateral (
        select run_at, id from pgqueue.job
        where queue_hash = c_hash and queue = c_queue and priority = p_priority
          and group_key > '' and group_key = own.group_key and (run_at, id) >= (own.from_at, own.from_id)
          and (run_at, id) < (case when v.has_filled or v.is_short then v_run_ats[i] else 'infinity' end, coalesce(v_ids[i], 0))
          and gate is null and process_id is null and pgqueue.has_kind(p_kinds, kind) is not true
        order by run_at, id
        limit 1
      ) j
      where p_kinds is not null and v_shares[i] > 0 and own.ctid = v_lanes[i]
      offset 0
    ) passed on true
    where l.ctid = v_lanes[i]
    returning l.group_key, l.turn, l.wake_at, l.idle_since, passed.id is not null as has_passed
  )
  select
    min(wake_at) as wake_at, bool_or(has_passed) as has_passed,
    array_agg(group_key) filter (where turn is null and wake_at is null and idle_since is null) as full_groups,
    -- A statement reads the table as it was before its own update.
    (select turn - 1 from pgqueue.lane where ctid = v_lanes[v_used]) as served
  into v_visited
  from visited;

  if v_visited.has_passed then
    seen := seen || tids;
  end if;
  state.round := c_round;
  state.passed_by := case when v_visited.has_passed then pgqueue.hash_of(p_kinds::text) else state.passed_by end;
  state.wake_at := least(state.wake_at, nullif(v_visited.wake_at, 'infinity'));
  state.turns := jsonb_set(state.turns, array[p_priority::text, '0'], to_jsonb(coalesce(v_visited.served, c_served)));
  if v_visited.full_groups is not null then
    state.full_lanes := state.full_lanes || (
      select jsonb_object_agg(name, coalesce(state.full_lanes -> name, '{}') || jsonb_build_object(p_priority, true))
      from unnest(v_visited.full_groups) name
    );
  end if;

  -- A job that is not due was enqueued after this claim read the rules.
  v_locked := array(select ctid from pgqueue.job where ctid = any (tids) and run_at <= p_now for update skip locked);
  missed := cardinality(v_locked) < cardinality(tids);
  if missed then
    -- By their ids and in one statement, since a job leaves its tid whenever its change commits.
    perform pgqueue.add_lane_hints(
      array_agg(queue), array_agg(group_key), array_agg(priority), array_agg(run_at), array_agg(gate)
    )
    from pgqueue.job
    where id = any (array(
      select id from unnest(tids, (array_remove(v_ids, null))[:cardinality(tids)]) offered (tid, id)
      where tid not in (select unnest(v_locked))
    ));
    select coalesce(array_agg(tid), '{}'), array_agg(name) into tids, groups
    from unnest(tids, groups) offered (tid, name)
    where tid not in (select unnest(tids) except select unnest(v_locked));
  end if;
end $$;
