-- Visits the lanes of one priority in turn, each at most once, and locks up to `p_share` jobs of each
-- until it has `p_limit`. It passes up to `p_spare` lanes that give nothing. A visited lane goes to the
-- back, waits for its group's rules, or becomes idle. With `p_are_alike`, no group has a rate limit or
-- rules of its own. `missed` says that a job could not be locked, so a later claim must look again.
create or replace function pgqueue.visit_lanes(
  inout state pgqueue.queue_state, p_priority integer, p_now timestamptz, p_limit integer, p_share integer,
  p_spare integer, p_free integer, p_bytes bigint, p_max_attempts integer, p_are_alike boolean,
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
        attempt + 1 >= coalesce(max_attempts, p_max_attempts) as is_last_attempt
      from pgqueue.job
      -- `group_key > ''` repeats the predicate of job_grouped, which a cached plan cannot infer.
      where queue_hash = c_hash and queue = c_queue and priority = p_priority
        and group_key > '' and group_key = l.group_key
        and (run_at, id) >= (l.from_at, l.from_id) and gate is null and process_id is null
      order by run_at, id
      limit own.share
    ) j on true
    limit p_limit + p_spare
  ) offered;

  tids := (array_remove(v_tids, null))[:p_limit];
  if bytes > p_bytes or (v_has_last_attempt and cardinality(tids) > p_free) then
    v_fitting := pgqueue.fitting_jobs(tids, p_free, p_bytes, p_max_attempts);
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
      wake_at = v_retry_ats[i],
      idle_since = case when v_shares[i] > 0 and not (v.has_filled or v.is_short) then p_now end,
      from_at = coalesce(v_run_ats[i], l.from_at),
      from_id = coalesce(v_ids[i] + 1, l.from_id)
    from (
      -- Each lane's last entry.
      select
        i, v_ids[i] is not null and (v_lanes[i - v_shares[i] + 1] = v_lanes[i]) is true as has_filled,
        v_ids[i] is not null and v_is_short and i = v_used as is_short
      from generate_series(1, v_used) i
      where i = v_used or v_lanes[i] <> v_lanes[i + 1]
    ) v
    where l.ctid = v_lanes[i]
    returning l.group_key, l.turn, l.wake_at, l.idle_since
  )
  select
    min(wake_at) as wake_at,
    array_agg(group_key) filter (where turn is null and wake_at is null and idle_since is null) as full_groups,
    -- A statement reads the table as it was before its own update.
    (select turn - 1 from pgqueue.lane where ctid = v_lanes[v_used]) as served
  into v_visited
  from visited;

  state.round := c_round;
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
    perform pgqueue.hint_lanes(array(
      select id from unnest(tids, (array_remove(v_ids, null))[:cardinality(tids)]) offered (tid, id)
      where tid not in (select unnest(v_locked))
    ));
    select coalesce(array_agg(tid), '{}'), array_agg(name) into tids, groups
    from unnest(tids, groups) offered (tid, name)
    where tid not in (select unnest(tids) except select unnest(v_locked));
  end if;
end $$;
