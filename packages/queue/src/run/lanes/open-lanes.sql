-- Gives a turn to each of these lanes that has none, and moves its cursor back to the given job
-- unless that is null. The arrays run in parallel, name no lane twice, and set the order of the turns.
-- Without `p_wakes`, a lane that waits for its group's rules goes on waiting.
create or replace function pgqueue.open_lanes(
  inout state pgqueue.queue_state, p_groups text[], p_priorities smallint[],
  p_run_ats timestamptz[] default null, p_ids bigint[] default null, p_wakes boolean default true
)
language plpgsql as $$
declare
  c_queue constant text := state.queue;
  c_round constant bigint := state.round;
  c_full constant jsonb := state.full_lanes;
  v_new_turns jsonb;
begin
  if p_groups is null then
    return;
  end if;

  with changed as materialized (
    select
      l.tid, given.group_key, given.priority,
      coalesce(l.turn, case when opens then pgqueue.turn_of(c_round, false, position) end) as turn,
      case when not opens then l.wake_at end as wake_at,
      case when rewinds then given.run_at else coalesce(l.from_at, '-infinity') end as from_at,
      case when rewinds then coalesce(given.id, 0) else coalesce(l.from_id, 0) end as from_id
    from unnest(p_groups, p_priorities, p_run_ats, p_ids)
      with ordinality given (group_key, priority, run_at, id, position)
    left join lateral (
      select ctid as tid, turn, wake_at, idle_since, from_at, from_id from pgqueue.lane
      where group_hash = pgqueue.group_hash_of(c_queue, given.group_key) and priority = given.priority
        and queue = c_queue and group_key = given.group_key
      order by round desc
      limit 1
    ) l on true
    cross join lateral (
      select
        l.turn is null and (
          p_wakes or l.idle_since is not null or (l.wake_at is null and (l.tid is null or not c_full ? given.group_key))
        ) as opens,
        (given.run_at, coalesce(given.id, 0)) < (coalesce(l.from_at, 'infinity'), l.from_id) as rewinds
    ) need
    where opens or rewinds
  ), removed as (
    delete from pgqueue.lane where ctid = any (array(select tid from changed where tid is not null))
  ), added as (
    insert into pgqueue.lane (
      queue_hash, group_hash, round, turn, wake_at, from_at, from_id, priority, queue, group_key
    )
    select
      pgqueue.hash_of(c_queue), pgqueue.group_hash_of(c_queue, group_key), c_round, turn, wake_at,
      from_at, from_id, priority, c_queue, group_key
    from changed
  )
  select jsonb_object_agg(priority, jsonb_build_array(pgqueue.turn_of(c_round, false, 0), 0))
  into v_new_turns
  from (select distinct priority from changed where turn is not null) opened;

  if v_new_turns is not null then
    state.turns := v_new_turns || state.turns;
    state.round := c_round + 1;
  end if;
end $$;

-- Gives a turn to the lanes whose `wake_at` is not after `p_until`.
create or replace function pgqueue.wake_lanes(inout state pgqueue.queue_state, p_until timestamptz)
language plpgsql as $$
declare
  c_most_lanes constant integer := 20000;
  c_hash constant bigint := pgqueue.hash_of(state.queue);
begin
  state := (
    select pgqueue.open_lanes(state, array_agg(group_key), array_agg(priority))
    from (
      select group_key, priority from pgqueue.lane
      where queue_hash = c_hash and queue = state.queue and wake_at between state.wake_at and p_until
      order by wake_at
      limit case when isfinite(p_until) then c_most_lanes end
    ) due
  );
  state.wake_at := (
    select wake_at from pgqueue.lane
    where queue_hash = c_hash and queue = state.queue and wake_at >= state.wake_at and wake_at < 'infinity'
    order by wake_at
    limit 1
  );
end $$;

-- Moves grouped jobs that have come due into their lanes, a few thousand at a time. Of those that
-- have come due since the last claim, each group's first go first. The others follow by their time.
create or replace function pgqueue.admit_timers(inout state pgqueue.queue_state, p_now timestamptz)
language plpgsql as $$
declare
  c_most_seen constant integer := 200000;
  c_most_admitted constant integer := 1000;
  v_done record;
begin
  with fresh as materialized (
    select ctid as tid, group_key, run_at, id from pgqueue.job
    where queue = state.queue and gate = 'timer' and run_at <= p_now
      and (run_at, id) > (state.seen_timer_at, state.seen_timer_id)
    order by run_at, id
    limit c_most_seen
  ), chosen as (
    (
      select tid from fresh
      order by row_number() over (partition by group_key order by run_at, id), run_at
      limit c_most_admitted
    ) union all (
      select ctid from pgqueue.job
      where queue = state.queue and gate = 'timer' and run_at between state.timer_at and p_now
      order by run_at, id
      limit c_most_admitted
    )
  ), admitted as (
    update pgqueue.job set gate = pgqueue.gate_for(group_key, run_at, p_now)
    where ctid = any (array(
      select ctid from pgqueue.job where ctid = any (array(select tid from chosen)) for update skip locked
    ))
    returning group_key, priority, run_at
  )
  select
    array_agg(group_key) as groups, array_agg(priority) as priorities, array_agg(run_at) as run_ats,
    (select max(run_at) from fresh) as seen_at,
    (select id from fresh order by run_at desc, id desc limit 1) as seen_id
  into v_done
  from (
    select group_key, priority, min(run_at) as run_at from admitted group by group_key, priority order by min(run_at)
  ) lanes;

  state := pgqueue.open_lanes(state, v_done.groups, v_done.priorities, v_done.run_ats);
  state.seen_timer_at := coalesce(v_done.seen_at, state.seen_timer_at);
  state.seen_timer_id := coalesce(v_done.seen_id, state.seen_timer_id);
  state.timer_at := (
    select run_at from pgqueue.job
    where queue = state.queue and gate = 'timer' and run_at >= state.timer_at
    order by run_at
    limit 1
  );
  if v_done.groups is not null then
    perform pgqueue.wake(state.queue, p_now);
  end if;
end $$;

-- Finds the first waiting job of the next few thousand lanes in the job table itself, and sees to it
-- that each has a row whose cursor is not past that job. This picks up jobs that have no hint, such as
-- those stored by an earlier release. At its end, a sweep deletes the lanes that have long been idle.
create or replace function pgqueue.sweep_lanes(inout state pgqueue.queue_state)
language plpgsql as $$
declare
  c_most_lanes constant integer := 2000;
  c_hash constant bigint := pgqueue.hash_of(state.queue);
  v_found record;
begin
  with recursive front (number, priority, group_key, run_at, id) as (
    select 0, coalesce(state.swept_priority, -32768)::smallint, coalesce(state.swept_group, '') collate "C",
      null::timestamptz, null::bigint
    union all
    select front.number + 1, next.* from front, lateral (
      select priority, group_key, run_at, id from pgqueue.job
      -- The comparison starts after the last job that the previous lane could hold.
      where queue_hash = c_hash and queue = state.queue and group_key > ''
        and (priority, group_key, run_at) > (front.priority, front.group_key, 'infinity')
        and gate is null and process_id is null
      order by priority, group_key, run_at, id
      limit 1
    ) next
    where front.number < c_most_lanes
  )
  select array_agg(group_key) as groups, array_agg(priority) as priorities, array_agg(run_at) as run_ats, array_agg(id) as ids
  into v_found
  from front where number > 0;

  state := pgqueue.open_lanes(
    state, v_found.groups, v_found.priorities, v_found.run_ats, v_found.ids, p_wakes => false
  );
  state.swept_priority := v_found.priorities[c_most_lanes];
  state.swept_group := v_found.groups[c_most_lanes];

  if state.swept_group is null then
    delete from pgqueue.lane where ctid = any (array(
      select ctid from pgqueue.lane
      where queue_hash = c_hash and queue = state.queue and idle_since < now() - interval '5 min'
      order by idle_since
      limit 100000
    ));
  end if;
end $$;

-- A turn's number. In each round, lanes that have just got work come before those that have just
-- been served, so a group with one job does not wait for the busy group's next job as well.
create or replace function pgqueue.turn_of(p_round bigint, p_was_served boolean, p_position bigint)
returns bigint
language sql immutable as $$
  select (p_round << 24) + (p_was_served::integer << 23) + p_position
$$;

-- What stands for a queue and a group in lane_newest. Queries give the names too.
create or replace function pgqueue.group_hash_of(p_queue text, p_group text) returns bigint
language sql immutable as $$
  select hashtextextended(p_group, pgqueue.hash_of(p_queue))
$$;
