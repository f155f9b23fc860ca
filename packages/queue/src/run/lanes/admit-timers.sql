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
    update pgqueue.job set gate = null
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
