-- Brings a queue's state up to date at the start of a claim, which holds the queue's lock. The
-- arguments are those of read_queue. With `more`, some of this work is left for the next claim.
create or replace function pgqueue.update_queue(
  inout state pgqueue.queue_state, p_limits jsonb, p_has_group_rules boolean,
  p_has_lane_hints boolean, p_has_order_hints boolean, p_snapshot pg_snapshot, p_now timestamptz,
  out more boolean
)
language plpgsql as $$
declare
  -- Sweeps take at most one part in so many of a queue's time.
  c_sweep_share constant integer := 200;
  c_sweeps constant boolean := state.sweep_at <= p_now;
  c_counts_groups constant boolean := p_has_group_rules or p_limits ? 'groupConcurrency';
  v_step record;
  v_round bigint;
begin
  more := false;
  if state.version = 0 then
    -- A new state would never visit or wake the lanes of an earlier one. Its first sweep makes them again.
    delete from pgqueue.lane
    where queue_hash = pgqueue.hash_of(state.queue) and queue = state.queue and turn is not null;
    delete from pgqueue.lane
    where queue_hash = pgqueue.hash_of(state.queue) and queue = state.queue and wake_at is not null;
  end if;
  if c_sweeps and state.swept_group is null then
    -- Each cursor starts from the front once. Transaction ids start again in a restored database.
    state.next_xid := '0';
    state.put_off_from := 0;
    state.timer_at := '-infinity';
  end if;

  if p_has_order_hints or state.put_off_from is not null then
    v_step := pgqueue.admit_hinted(state, p_now);
    state := v_step.state;
    more := v_step.more;
    -- The new heads may be in groups.
    p_has_lane_hints := true;
  end if;
  if p_has_lane_hints then
    v_step := pgqueue.take_lane_hints(state);
    state := v_step.state;
    more := more or v_step.more;
    if not more then
      -- A later snapshot could include an order hint that came after `p_has_order_hints` was found false.
      state.next_xid := pg_snapshot_xmax(p_snapshot);
      -- A snapshot does not list its own transaction, which may yet write hints.
      state.open_xids := array(select pg_snapshot_xip(p_snapshot)) || pg_current_xact_id();
    end if;
    state.hinted_at := case when c_sweeps then state.hinted_at else p_now end;
  end if;

  if state.timer_at <= p_now then
    state := pgqueue.admit_timers(state, p_now);
  end if;
  if state.limits <> p_limits then
    -- The lanes that wait did so under other limits.
    state.limits := p_limits;
    state.wake_at := '-infinity';
    state := pgqueue.open_full_lanes(pgqueue.wake_lanes(state, 'infinity'), null);
  elsif state.wake_at <= p_now then
    state := pgqueue.wake_lanes(state, p_now);
  end if;

  if not (c_counts_groups or p_limits ? 'globalConcurrency') then
    state.running_total := null;
    state.running := null;
    state.started := null;
    state.recount_at := null;
    state.full_lanes := '{}';
  elsif state.running_total is null or (state.running is not null) <> c_counts_groups or state.recount_at <= p_now then
    state := pgqueue.recount_running(state, c_counts_groups);
  elsif state.started is not null then
    state := pgqueue.update_running(state, null);
  end if;

  if c_sweeps then
    v_round := state.round;
    state := pgqueue.sweep_lanes(state);
    state.sweep_at := case
      -- A sweep that has found jobs without a hint goes on at once, since there may be more.
      when state.swept_group is not null and state.round > v_round then p_now
      else p_now + greatest(interval '5 s', c_sweep_share * (clock_timestamp() - p_now))
    end;
  end if;
  more := more or state.put_off_from is not null or least(state.sweep_at, state.wake_at) <= p_now;
end $$;
