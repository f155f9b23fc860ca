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
