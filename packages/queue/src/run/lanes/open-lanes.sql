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
