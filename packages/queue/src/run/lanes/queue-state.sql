-- What a claim must know of a queue before it looks for jobs. A queue that has no stored state gets
-- a new one with the version 0. `needs_lock` is false if the claim can simply take ungrouped jobs.
-- `snapshot` is the one in which it looked for hints.
create or replace function pgqueue.read_queue(
  p_queue text, p_now timestamptz, p_suspect boolean,
  out state pgqueue.queue_state, out state_tid tid, out limits jsonb, out has_group_rules boolean,
  out has_lane_hints boolean, out has_order_hints boolean, out has_job_hints boolean,
  out snapshot pg_snapshot, out needs_lock boolean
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
    ) as has_order_hints,
    exists (
      select from pgqueue.unread_xids(coalesce(s.next_xid, '0'), s.open_xids) r, lateral (
        select from pgqueue.job_hint
        where queue = p_queue and xid between r.first_xid and r.last_xid order by xid limit 1
      ) hint
    ) as has_job_hints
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
  has_job_hints := v_found.has_job_hints;
  snapshot := v_found.snapshot;
  needs_lock := has_lane_hints or has_order_hints or has_job_hints or limits <> '{}'
    or (v_found.paused_until > p_now) is true or (p_suspect and has_group_rules);

  if state_tid is not null then
    needs_lock := needs_lock or state.turns <> '{}' or state.limits <> '{}' or state.running_total is not null
      or state.put_off_from is not null or state.passed_by is not null
      or least(state.wake_at, state.timer_at, state.sweep_at) <= p_now;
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
    or exists (select from pgqueue.job_hint where queue = p_queue)
    or pgqueue.first_gated(p_queue, 'timer') is not null
    or (
      select priority from pgqueue.job
      where queue_hash = pgqueue.hash_of(p_queue) and queue = p_queue and group_key > '' and gate is null
      order by priority, group_key
      limit 1
    ) is not null;
end $$;

-- Brings a queue's state up to date at the start of a claim, which holds the queue's lock. The
-- arguments are those of read_queue. With `more`, some of this work is left for the next claim.
create or replace function pgqueue.update_queue(
  inout state pgqueue.queue_state, p_limits jsonb, p_has_group_rules boolean,
  p_has_lane_hints boolean, p_has_order_hints boolean, p_has_job_hints boolean, p_snapshot pg_snapshot,
  p_now timestamptz, out more boolean
)
language plpgsql as $$
declare
  -- Sweeps take at most one part in so many of a queue's time.
  c_sweep_share constant integer := 200;
  c_sweeps constant boolean := state.sweep_at <= p_now;
  c_counts_groups constant boolean := p_has_group_rules or p_limits ? 'groupConcurrency';
  v_step record;
  v_round bigint;
  v_is_put_back boolean;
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
    p_has_job_hints := true;
    state.timer_at := '-infinity';
  end if;

  if p_has_job_hints then
    select * into more, v_is_put_back from pgqueue.take_job_hints(state);
  end if;
  if p_has_job_hints or p_has_order_hints or state.put_off_from is not null then
    v_step := pgqueue.admit_hinted(state, p_now);
    state := v_step.state;
    more := more or v_step.more;
    v_is_put_back := v_is_put_back or v_step.is_put_back;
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
  -- The transaction that holds a job may roll back, which wakes nobody.
  if v_is_put_back then
    state.wake_at := least(state.wake_at, p_now + interval '100 ms');
  end if;
end $$;

-- Reads a queue's hints in place of a claim, unless one is under way. Says whether some are left.
create or replace function pgqueue.tend_queue(p_queue text) returns boolean
language plpgsql as $$
declare
  v_queue record;
  v_step record;
begin
  if not pg_try_advisory_xact_lock(hashtext('pgqueue:queue'), hashtext(p_queue)) then
    return false;
  end if;
  v_queue := pgqueue.read_queue(p_queue, clock_timestamp(), false);
  if not v_queue.needs_lock then
    return false;
  end if;
  v_step := pgqueue.update_queue(
    v_queue.state, v_queue.limits, v_queue.has_group_rules, v_queue.has_lane_hints, v_queue.has_order_hints,
    v_queue.has_job_hints, v_queue.snapshot, clock_timestamp()
  );
  perform pgqueue.save_queue(v_step.state, v_queue.state_tid, false);
  return v_step.more;
end $$;

-- Reads the hints of queues that have no worker. They would otherwise pile up, and a cancel among them
-- would wait. Says whether some are left.
create or replace function pgqueue.tend_idle_queues(p_deadline timestamptz) returns boolean
language plpgsql as $$
declare
  v_name text;
  v_more boolean := false;
begin
  for v_name in
    with recursive hinted (queue) as (
      select '' collate "C"
      union all
      select least(
        (select min(queue) from pgqueue.lane_hint where queue > hinted.queue),
        (select min(queue) from pgqueue.job_hint where queue > hinted.queue)
      )
      from hinted where hinted.queue is not null
    )
    select queue from hinted
    where queue > '' and not exists (select from pgqueue.leased_declaration where kind = 'handler' and name = queue)
      -- Reading hints admits heads, which starts their wait afresh and hides the queue's lag. So a few may stay.
      and (
        exists (select from pgqueue.job_hint h where h.queue = hinted.queue)
        or exists (select from pgqueue.lane_hint h where h.queue = hinted.queue offset 100)
      )
  loop
    v_more := pgqueue.tend_queue(v_name) or v_more;
    if clock_timestamp() > p_deadline then
      return true;
    end if;
  end loop;
  return v_more;
end $$;

-- Removes the states of queues that have lost their last worker, unless their jobs need them. Should such a
-- job commit meanwhile, the first sweep of the next state finds it.
create or replace function pgqueue.forget_queues(p_queues text[]) returns void
language plpgsql as $$
declare
  v_idle text[] := array(
    select queue from (select queue from pgqueue.queue_state where queue = any (p_queues) offset 0) stored
    where case when pg_try_advisory_xact_lock(hashtext('pgqueue:queue'), hashtext(queue))
      then not pgqueue.awaits_state(queue) and pgqueue.first_gated(queue, 'order') is null
    end
    -- Postgres has room for only a few thousand locks.
    limit 1000
  );
begin
  if v_idle <> '{}' then
    delete from pgqueue.queue_state where queue = any (v_idle);
    delete from pgqueue.lane_hint where queue = any (v_idle);
    delete from pgqueue.lane where queue in (select unnest(v_idle));
  end if;
end $$;

-- Replaces a queue's stored state. After ten minutes with no hint, no limit and no job that needs
-- it, the state goes, and the queue's claims are plain again.
create or replace function pgqueue.save_queue(p_state pgqueue.queue_state, p_tid tid, p_has_swept boolean)
returns void
language plpgsql as $$
begin
  if p_has_swept and p_state.hinted_at < now() - interval '10 min'
    and p_state.turns = '{}' and p_state.limits = '{}' and p_state.running_total is null and p_state.wake_at is null
  then
    if not pgqueue.awaits_state(p_state.queue) and pgqueue.first_gated(p_state.queue, 'order') is null then
      delete from pgqueue.queue_state where ctid = p_tid;
      return;
    end if;
  end if;

  p_state.version := p_state.version + 1;
  with replaced as (delete from pgqueue.queue_state where ctid = p_tid)
  insert into pgqueue.queue_state select (p_state).*;
end $$;
