-- Visits the lanes of one priority in turn, each at most once, and locks up to `p_share` jobs of each
-- until it has `p_limit`. A lane then goes to the back, waits for its group's rules, or becomes idle.
-- `missed` says that another transaction had a job locked, so that a later claim must look again.
create or replace function pgqueue.visit_lanes(
  inout state pgqueue.queue_state, p_priority integer, p_now timestamptz, p_limit integer, p_share integer,
  p_free integer, p_bytes bigint, p_max_attempts integer, p_are_alike boolean,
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
  v_served bigint := state.turns -> p_priority::text ->> 0;
  -- Unlike a loop over a query, a loop over a cursor reads no row ahead.
  c_lanes cursor for
    select l.tid as lane_tid, l.turn, l.from_at, l.from_id, own.retry_at, own.share, due.*
    from (
      select ctid as tid, turn, group_key, from_at, from_id from pgqueue.lane
      where queue_hash = c_hash and queue = c_queue and priority = p_priority and turn > v_served
      order by turn
      limit 2500
    ) l
    left join lateral (
      select * from pgqueue.room(c_queue, l.group_key, c_limits, (c_running ->> l.group_key)::integer, p_now)
      where not p_are_alike
      offset 0
    ) room on true
    cross join lateral (
      select room.retry_at, greatest(0, least(p_share, case when p_are_alike
        then c_concurrency - coalesce((c_running ->> l.group_key)::integer, 0)
        else room.allowance
      end)) as share
      offset 0
    ) own
    cross join lateral (
      select
        count(*)::integer as total, array_agg(tid) as job_tids, array_agg(run_at) as run_ats, array_agg(id) as ids,
        coalesce(sum(payload_bytes), 0) as job_bytes, bool_or(is_last_attempt) as has_last_attempt
      from (
        select
          ctid as tid, run_at, id, payload_bytes,
          attempt + 1 >= coalesce(max_attempts, p_max_attempts) as is_last_attempt
        from pgqueue.job
        where queue_hash = c_hash and queue = c_queue and priority = p_priority
          and group_key > '' and group_key = l.group_key
          and (run_at, id) >= (l.from_at, l.from_id) and gate is null and process_id is null
        order by run_at, id
        limit own.share
      ) first_jobs
    ) due;
  v_offered tid[] := '{}';
  v_offered_ids bigint[] := '{}';
  v_taken integer;
  v_fitting integer;
  -- In parallel: what becomes of each visited lane.
  v_lanes tid[] := '{}';
  v_turns bigint[] := '{}';
  v_wake_ats timestamptz[] := '{}';
  v_idle boolean[] := '{}';
  v_from_ats timestamptz[] := '{}';
  v_from_ids bigint[] := '{}';
  v_count integer := 0;
  v_wake_at timestamptz;
  v_full text[];
begin
  bytes := 0;
  cut := false;
  for v_lane in c_lanes loop
    v_taken := least(v_lane.total, p_limit - cardinality(v_offered));
    bytes := bytes + v_lane.job_bytes;
    if bytes > p_bytes or (v_lane.has_last_attempt and cardinality(v_offered) + v_taken > p_free) then
      v_fitting := pgqueue.fitting_jobs(v_offered || v_lane.job_tids[:v_taken], p_free, p_bytes, p_max_attempts);
      cut := v_fitting is not null;
      v_taken := coalesce(v_fitting - cardinality(v_offered), v_taken);
      exit when cut and v_taken <= 0;
    end if;
    for i in 1 .. v_taken loop
      v_offered := v_offered || v_lane.job_tids[i];
      v_offered_ids := v_offered_ids || v_lane.ids[i];
    end loop;

    v_count := v_count + 1;
    v_lanes[v_count] := v_lane.lane_tid;
    v_from_ats[v_count] := coalesce(v_lane.run_ats[v_taken], v_lane.from_at);
    v_from_ids[v_count] := coalesce(v_lane.ids[v_taken] + 1, v_lane.from_id);
    if v_taken < v_lane.total then
      -- Its turn was cut short. It stays first, or it could be the short one every time.
      v_turns[v_count] := v_lane.turn;
      exit;
    elsif v_lane.share = 0 then
      v_wake_ats[v_count] := v_lane.retry_at;
    elsif v_taken < v_lane.share then
      v_idle[v_count] := true;
    else
      v_turns[v_count] := pgqueue.turn_of(c_round, true, v_count);
    end if;
    v_served := v_lane.turn;
    exit when cardinality(v_offered) = p_limit;
  end loop;

  with visited as (
    update pgqueue.lane l set
      round = c_round, turn = v_turns[i], wake_at = v_wake_ats[i], idle_since = case when v_idle[i] then p_now end,
      from_at = v_from_ats[i], from_id = v_from_ids[i]
    from unnest(v_lanes) with ordinality v (tid, i)
    where l.ctid = v.tid
    returning l.group_key, l.turn, l.wake_at, l.idle_since
  )
  select min(wake_at), array_agg(group_key) filter (where turn is null and wake_at is null and idle_since is null)
  into v_wake_at, v_full
  from visited;
  state.wake_at := least(state.wake_at, nullif(v_wake_at, 'infinity'));
  state.round := c_round;
  state.turns := jsonb_set(state.turns, array[p_priority::text, '0'], to_jsonb(v_served));
  if v_full is not null then
    state.full_lanes := state.full_lanes || (
      select jsonb_object_agg(name, coalesce(state.full_lanes -> name, '{}') || jsonb_build_object(p_priority, true))
      from unnest(v_full) name
    );
  end if;

  -- A job that is not due was enqueued after this claim read the rules.
  select coalesce(array_agg(j.tid), '{}'), array_agg(j.group_key) into tids, groups
  from unnest(v_offered) offered (tid), lateral (
    select ctid as tid, group_key from pgqueue.job
    where ctid = offered.tid and run_at <= p_now
    for update skip locked
  ) j;
  missed := cardinality(tids) < cardinality(v_offered);
  if missed then
    perform pgqueue.hint_lanes(array(
      select id from unnest(v_offered, v_offered_ids) offered (tid, id) where tid not in (select unnest(tids))
    ));
  end if;
end $$;
