-- What a claim must know of a queue before it looks for jobs. A queue that has no stored state gets
-- a new one with the version 0. `needs_lock` is false if the claim can simply take ungrouped jobs.
-- `snapshot` is the one in which it looked for hints.
create or replace function pgqueue.read_queue(
  p_queue text, p_now timestamptz, p_suspect boolean,
  out state pgqueue.queue_state, out state_tid tid, out limits jsonb, out has_group_rules boolean,
  out has_lane_hints boolean, out has_order_hints boolean, out snapshot pg_snapshot, out needs_lock boolean
)
language plpgsql as $$
declare
  v_found record;
begin
  select s.stored, s.tid, coalesce(p.limits, '{}') as limits, p.paused_until, pg_current_snapshot() as snapshot,
    exists (select from pgqueue.policy where queue = p_queue and group_key > '') as has_group_rules,
    exists (
      select from pgqueue.unread_xids(coalesce(s.next_xid, '0'), s.open_xids) r, lateral (
        select from pgqueue.lane_hint
        where queue = p_queue and xid between r.first_xid and r.last_xid order by xid limit 1
      ) hint
    ) as has_lane_hints,
    exists (
      select from pgqueue.unread_xids(coalesce(s.next_xid, '0'), s.open_xids) r, lateral (
        select from pgqueue.order_hint
        where queue = p_queue and xid between r.first_xid and r.last_xid order by xid limit 1
      ) hint
    ) as has_order_hints
  into v_found
  from (select) one_row
  left join (
    select newest as stored, ctid as tid, next_xid, open_xids from pgqueue.queue_state newest
    where queue = p_queue order by version desc limit 1
  ) s on true
  left join pgqueue.queue_limits(p_queue) p on true;

  state := v_found.stored;
  state_tid := v_found.tid;
  limits := v_found.limits;
  has_group_rules := v_found.has_group_rules;
  has_lane_hints := v_found.has_lane_hints;
  has_order_hints := v_found.has_order_hints;
  snapshot := v_found.snapshot;
  needs_lock := has_lane_hints or has_order_hints or limits <> '{}' or (v_found.paused_until > p_now) is true
    or (p_suspect and has_group_rules);

  if state_tid is not null then
    needs_lock := needs_lock or state.turns <> '{}' or state.limits <> '{}' or state.running_total is not null
      or state.put_off_from is not null or least(state.wake_at, state.timer_at, state.sweep_at) <= p_now;
    return;
  end if;

  -- Jobs that were stored before there were lanes have no hint. The first sweep finds them.
  needs_lock := needs_lock or pgqueue.awaits_state(p_queue);
  if needs_lock then
    state := jsonb_populate_record(state, jsonb_build_object('queue', p_queue, 'hinted_at', p_now) || '{
      "version": 0, "round": 0, "turns": {}, "next_xid": "0", "open_xids": [], "limits": {},
      "seen_timer_at": "-infinity", "seen_timer_id": 0, "full_lanes": {},
      "sweep_at": "-infinity"
    }');
  end if;
end $$;

-- Whether a queue has jobs that only a claim with the queue's state can reach.
create or replace function pgqueue.awaits_state(p_queue text) returns boolean
language plpgsql stable as $$
begin
  return (select id from pgqueue.order_hint where queue = p_queue order by id limit 1) is not null
    or pgqueue.first_gated(p_queue, 'timer') is not null
    or (
      select priority from pgqueue.job
      where queue_hash = pgqueue.hash_of(p_queue) and queue = p_queue and group_key > '' and gate is null
      order by priority, group_key
      limit 1
    ) is not null;
end $$;
