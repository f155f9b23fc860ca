-- Called after storing something that these jobs may wait for: a message, or a child's outcome. It
-- never waits for a lock. Each job is either locked until the commit, so that it cannot park without
-- seeing what was stored, or left to a hint, which a claim reads after the commit.
--
-- `p_is_brief` says that the transaction commits right away. Any other locks only jobs that are parked,
-- which neither a claim nor an outcome needs.
create or replace function pgqueue.resume_jobs(p_ids bigint[], p_is_brief boolean) returns void
language plpgsql strict as $$
declare
  v_now timestamptz := clock_timestamp();
  -- Above READ COMMITTED, locking a row that has changed would fail the transaction.
  v_may_lock boolean := p_is_brief or current_setting('transaction_isolation') = 'read committed';
  v_locked record;
  v_others bigint[];
begin
  select
    coalesce(array_agg(id), '{}') as ids,
    -- A watched job may be in a transaction that a change of its row would fail; see AttemptTransactions.
    -- end_jobs takes it to have side rows.
    array_agg(id) filter (where coalesce(has_side_rows, has_steps, watched) is null) as unmarked_ids,
    array_agg(id) filter (where parked or has_steps and process_id is not null) as waiting_ids,
    array_agg(id) filter (where process_id is null and run_at <= v_now + interval '1 s') as due_ids
  into v_locked
  from (
    select id, has_side_rows, has_steps, watched, parked, process_id, run_at from pgqueue.job
    where id = any (p_ids) and v_may_lock
      and (p_is_brief or parked and process_id is null and run_at > v_now + interval '1 s')
    for no key update skip locked
  ) locked;

  perform pgqueue.mark_side_rows(v_locked.unmarked_ids), pgqueue.end_waits(v_locked.waiting_ids);
  -- A claim may have skipped the jobs that were locked here.
  if v_locked.due_ids is not null then
    perform pgqueue.wake(queue, min(run_at)) from pgqueue.job where id = any (v_locked.due_ids) group by queue;
  end if;

  -- The first test spares the usual call a query.
  if p_ids <> v_locked.ids then
    v_others := array(select unnest(p_ids) except select unnest(v_locked.ids));
    -- Those that get no hint have ended since the message for them was accepted.
    v_others := array(select unnest(v_others) except select unnest(pgqueue.hint_jobs(v_others, 'resume')));
  end if;
  if v_others <> '{}' then
    perform pgqueue.mark_side_rows(v_others), pgqueue.forget_steps(array(
      select unnest(v_others) except select id from pgqueue.jobs where id = any (v_others)
    ));
  end if;
end $$;

-- For locked jobs that may have an answer to a wait: makes the parked ones that have due, and tells the
-- owners of the running ones. The caller has locked them in an earlier statement, so this sees whatever was
-- committed before it got the locks. It is the job's run that takes the answer.
create or replace function pgqueue.end_waits(p_ids bigint[]) returns void
language plpgsql strict as $$
declare
  v_wait record;
  v_answered bigint[];
begin
  for v_wait in
    select job_id, name, message_names from pgqueue.wait w
    where job_id = any (p_ids) and (
      message_names is null
      -- `offset 0` keeps this a look-up by key for each wait.
      or exists (
        select from pgqueue.message where job_id = w.job_id and name = any (w.message_names) and misfit is null offset 0
      )
    )
  loop
    if (case when v_wait.message_names is null then pgqueue.fold_child_counts(v_wait.job_id, v_wait.name) else true end) then
      v_answered := v_answered || v_wait.job_id;
    end if;
  end loop;
  if v_answered is not null then
    perform pgqueue.unpark_jobs(v_answered), pgqueue.notify_ids('pgqueue:answer', array(
      select id from pgqueue.job where id = any (v_answered) and process_id is not null
    ));
  end if;
end $$;

-- Makes locked jobs due that are parked or asleep. What has begun goes first, so each takes the time of the
-- first job that has come into its lane since it last ran.
create or replace function pgqueue.unpark_jobs(p_ids bigint[]) returns void
language plpgsql strict as $$
declare
  v_now timestamptz := clock_timestamp();
  v_tids tid[];
begin
  with resumed as (
    update pgqueue.job j set
      parked = null,
      gate = pgqueue.gate_for(group_key, v_now, v_now, line_place, gate),
      run_at = least(run_at, v_now, pgqueue.lane_front(queue, priority, group_key, started_at))
    where id = any (p_ids) and process_id is null and (parked or run_at > v_now)
    returning ctid as tid
  )
  select array_agg(tid) into v_tids from resumed;
  perform pgqueue.signal_moves(v_tids);
end $$;

-- The time of a lane's first waiting job from `p_since` on. Each half has the predicate of one partial index.
create or replace function pgqueue.lane_front(p_queue text, p_priority smallint, p_group text, p_since timestamptz)
returns timestamptz
language plpgsql stable strict as $$
begin
  return case when p_group = '' then (
    select min(run_at) from pgqueue.job
    where queue_hash = pgqueue.hash_of(p_queue) and queue = p_queue and priority = p_priority and group_key = ''
      and gate is null and process_id is null and run_at >= p_since
  ) else (
    select min(run_at) from pgqueue.job
    where queue_hash = pgqueue.hash_of(p_queue) and queue = p_queue and priority = p_priority and group_key > ''
      and group_key = p_group and gate is null and process_id is null and run_at >= p_since
  ) end;
end $$;
