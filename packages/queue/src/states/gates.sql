-- The gate of a waiting job. Every move derives it here. `p_place` is its place in a line, if it is in
-- one. `p_cause` is one of the gates that follow from no column, and that only their cause lifts; to
-- keep such a gate, pass the job's present one.
create or replace function pgqueue.gate_for(
  p_group text, p_run_at timestamptz, p_now timestamptz, p_place bigint default null, p_cause text default null
) returns text
language sql immutable as $$
  select case
    when p_cause in ('flow', 'key', 'suspect') then p_cause
    when p_place > 0 then 'order'
    when p_run_at = 'infinity' then 'wait'
    when p_group <> '' and p_run_at > p_now then 'timer'
  end
$$;

-- Tells everyone concerned that jobs have begun to wait, or wait differently: claims by hints, workers
-- by a wake-up, and watchers. Every move but an enqueue ends here. `p_tids` are the rows as the move
-- wrote them.
create or replace function pgqueue.signal_moves(p_tids tid[]) returns void
language plpgsql strict as $$
declare
  v_queue record;
begin
  for v_queue in
    select
      queue, min(run_at) as run_at, array_agg(id) filter (where watched) as watched_ids,
      array_agg(ctid) filter (where group_key <> '' or gate = 'order' or line is not null and ordering_key is null) as hinted
    from pgqueue.job where ctid = any (p_tids)
    group by queue
  loop
    perform pgqueue.hint_moves(v_queue.hinted), pgqueue.wake(v_queue.queue, v_queue.run_at),
      pgqueue.announce(v_queue.watched_ids);
  end loop;
end $$;

-- The hints of signal_moves alone, for an enqueue, which wakes workers only after its commit.
create or replace function pgqueue.hint_moves(p_tids tid[]) returns void
language plpgsql strict as $$
begin
  insert into pgqueue.order_hint (queue, lines, group_hashes, first_place)
  select queue, array_agg(line), array_agg(hashtext(group_key)), min(line_place) filter (where line_place > 0)
  from pgqueue.job
  where ctid = any (p_tids) and (gate is not distinct from 'order' or pgqueue.may_be_outdated(job))
  group by queue;

  perform pgqueue.add_lane_hints(
    array_agg(queue), array_agg(group_key), array_agg(priority), array_agg(run_at), array_agg(gate)
  )
  from pgqueue.job where ctid = any (p_tids) and (group_key <> '') is true;
end $$;

-- Writes one hint for each queue. The arrays run in parallel.
create or replace function pgqueue.add_lane_hints(
  p_queues text[], p_groups text[], p_priorities smallint[], p_run_ats timestamptz[], p_gates text[]
) returns void
language plpgsql strict as $$
begin
  insert into pgqueue.lane_hint (queue, groups, priorities, run_ats, timer_at)
  select
    queue,
    array_agg(group_key) filter (where gate is null),
    array_agg(priority) filter (where gate is null),
    array_agg(run_at) filter (where gate is null),
    min(run_at) filter (where gate = 'timer')
  from (
    select queue, group_key, priority, gate, min(run_at) as run_at
    from unnest(p_queues, p_groups, p_priorities, p_run_ats, p_gates) j (queue, group_key, priority, run_at, gate)
    where gate is null or gate = 'timer'
    group by queue, group_key, priority, gate
  ) lanes
  group by queue;
end $$;

-- Tells the claims of their queues that counted jobs have stopped running. The arrays run in parallel.
create or replace function pgqueue.note_stopped(p_queues text[], p_groups text[]) returns void
language plpgsql strict as $$
begin
  insert into pgqueue.lane_hint (queue, stopped)
  select queue, array_agg(group_key) from unnest(p_queues, p_groups) j (queue, group_key) group by queue;
end $$;

-- Leaves a move to the next claims of these jobs' queues, and returns the ids of those that have not
-- ended. Whoever moves a job on another's behalf uses this in place of waiting for its row.
create or replace function pgqueue.hint_jobs(p_ids bigint[], p_move text) returns bigint[]
language plpgsql strict as $$
declare
  v_queues text[];
  v_hinted bigint[];
begin
  with hinted as (
    insert into pgqueue.job_hint (queue, job_id, move) select queue, id, p_move from pgqueue.job where id = any (p_ids)
    returning queue, job_id
  )
  select array_agg(distinct queue), array_agg(job_id) into v_queues, v_hinted from hinted;
  perform pgqueue.wake(queue, clock_timestamp()) from unnest(v_queues) queue;
  return v_hinted;
end $$;

-- Locks those of these live jobs that nobody else has locked, and leaves `p_move` as a hint for the others.
create or replace function pgqueue.lock_or_hint(p_ids bigint[], p_move text, out locked bigint[], out hinted bigint[])
language plpgsql as $$
begin
  locked := array(select id from pgqueue.job where id = any (p_ids) for update skip locked);
  if cardinality(locked) < cardinality(p_ids) then
    hinted := pgqueue.hint_jobs(array(select unnest(p_ids) except select unnest(locked)), p_move);
  end if;
end $$;

-- The ranges of transactions that may have committed hints since a queue's claims last read them.
-- A cursor on a sequence would miss a late commit, and a scan from the front would get slower with
-- every hint that an old snapshot keeps. It is written so that the planner folds it into its caller.
create or replace function pgqueue.unread_xids(p_next xid8, p_open xid8[])
returns table (first_xid xid8, last_xid xid8)
language sql stable as $$
  select xid, xid from unnest(p_open) xid where pg_visible_in_snapshot(xid, pg_current_snapshot())
  union all
  select p_next, '18446744073709551615'
$$;
