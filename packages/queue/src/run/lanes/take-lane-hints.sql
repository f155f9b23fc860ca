-- Acts on a queue's unread lane hints, and deletes them. With `more`, there were too many for one claim.
create or replace function pgqueue.take_lane_hints(inout state pgqueue.queue_state, out more boolean)
language plpgsql as $$
declare
  c_most_hints constant integer := 20000;
  c_most_entries constant integer := 200000;
  v_tids tid[] := '{}';
  v_entries integer := 0;
  v_hint record;
  v_taken record;
begin
  more := false;
  for v_hint in
    select hint.* from pgqueue.unread_xids(state.next_xid, state.open_xids) r, lateral (
      select ctid as tid, coalesce(cardinality(priorities), 1) as size from pgqueue.lane_hint
      where queue = state.queue and xid between r.first_xid and r.last_xid order by xid limit c_most_hints
    ) hint
  loop
    v_tids := v_tids || v_hint.tid;
    v_entries := v_entries + v_hint.size;
    more := cardinality(v_tids) = c_most_hints or v_entries > c_most_entries;
    exit when more;
  end loop;

  with hint as (
    delete from pgqueue.lane_hint where ctid = any (v_tids) returning *
  )
  select
    array_agg(group_key) as groups, array_agg(priority) as priorities, array_agg(run_at) as run_ats,
    (select min(timer_at) from hint) as timer_at,
    array(select unnest(stopped) from hint) as stopped,
    array(select changed from hint where changed is not null) as changed
  into v_taken
  from (
    select group_key, priority, min(run_at) as run_at
    from hint, unnest(groups, priorities, run_ats) l (group_key, priority, run_at)
    group by group_key, priority
    order by min(run_at)
  ) lanes;

  state.timer_at := least(state.timer_at, v_taken.timer_at);
  state := pgqueue.open_lanes(state, v_taken.groups, v_taken.priorities, v_taken.run_ats);
  if v_taken.stopped <> '{}' and state.running_total is not null then
    state.running_total := state.running_total - cardinality(v_taken.stopped);
    state := pgqueue.open_full_lanes(pgqueue.update_running(state, v_taken.stopped), v_taken.stopped);
  end if;
  if v_taken.changed <> '{}' then
    state := (
      select pgqueue.open_lanes(state, array_agg(l.group_key), array_agg(l.priority))
      from (select distinct name from unnest(v_taken.changed) name) changed, lateral (
        select group_key, priority from pgqueue.lane
        where group_hash = pgqueue.group_hash_of(state.queue, name) and queue = state.queue and group_key = name
        order by priority
      ) l
    );
  end if;
end $$;
