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
    -- The job that compensates one waits for its children in its place.
    perform pgqueue.resume_jobs((select array_agg(runner_id) from pgqueue.compensation where job_id = any (v_others)), p_is_brief);
    perform pgqueue.follow_up_ended(v_others, p_is_brief);
  end if;
end $$;

-- For jobs that had ended by the time that something was stored for them. One may be retried or deleted before
-- this commits, so it too is either locked or left to a hint.
create or replace function pgqueue.follow_up_ended(p_ids bigint[], p_is_brief boolean) returns void
language plpgsql as $$
declare
  v_locked bigint[] := array(select id from pgqueue.ended_job where id = any (p_ids) and p_is_brief for no key update skip locked);
  v_gone bigint[];
begin
  with kept as materialized (
    select id, queue from pgqueue.jobs where id = any (p_ids)
  ), hinted as (
    insert into pgqueue.job_hint (queue, job_id, move) select queue, id, 'resume' from kept where id <> all (v_locked)
  )
  select array_agg(id) into v_gone from (select unnest(p_ids) except select id from kept) gone (id);
  -- A claim that cannot get the lock must not be woken again and again.
  if not p_is_brief then
    perform pgqueue.wake(queue, clock_timestamp()) from pgqueue.jobs where id = any (p_ids) group by queue;
  end if;
  perform pgqueue.mark_side_rows(v_locked), pgqueue.forward_messages(v_locked || v_gone, p_are_late => true),
    pgqueue.workflows_on_forget(v_gone);
end $$;

-- For locked jobs that may have an answer to a wait: makes the parked ones that have due, and tells the
-- owners of the running ones. The caller has locked them in an earlier statement, so this sees whatever was
-- committed before it got the locks. It is the job's run that takes the answer.
create or replace function pgqueue.end_waits(p_ids bigint[]) returns void
language plpgsql strict as $$
declare
  v_job record;
  v_answered bigint[];
begin
  -- Each `offset 0` keeps a look-up by key.
  for v_job in
    select id, compensates_id from pgqueue.job j
    where id = any (p_ids) and (
      compensates_id is not null
      -- A job with no message may have very many waits for children, which need not be read.
      or case when exists (select from pgqueue.message where job_id = j.id offset 0) then exists (
        select from pgqueue.wait w where job_id = j.id and exists (
          select from pgqueue.message where job_id = w.job_id and name = any (w.message_names) and misfit is null offset 0
        )
        offset 0
      ) end
      or exists (
        select from pgqueue.child_count c where parent_id = j.id and has_news and case
          when exists (select from pgqueue.wait where job_id = c.parent_id and name = c.step offset 0)
          then pgqueue.children_answered_at(parent_id, step) is not null
        end
        offset 0
      )
    )
  loop
    if v_job.compensates_id is not null then
      continue when pgqueue.has_busy_children(v_job.compensates_id);
      delete from pgqueue.wait where job_id = v_job.id;
      continue when not found;
      -- For those that have ended since the compensation was enqueued.
      perform pgqueue.stop_descendants(array[v_job.compensates_id]);
    end if;
    v_answered := v_answered || v_job.id;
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
language plpgsql strict :index_plans as $$
declare
  v_now timestamptz := clock_timestamp();
  v_tids tid[];
begin
  -- One look at a lane serves all of its jobs, but for those that have run since its front came.
  with lanes as materialized (
    select array_agg(id) as ids, pgqueue.lane_front(queue, priority, group_key, min(started_at)) as front
    from pgqueue.job
    where id = any (p_ids) and process_id is null and (parked or run_at > v_now)
    group by queue, priority, group_key
  ), resumed as (
    update pgqueue.job j set
      parked = null,
      gate = pgqueue.gate_for(group_key, v_now, v_now, line_place, gate),
      run_at = least(run_at, v_now, case
        when front >= started_at then front
        when front < started_at then pgqueue.lane_front(queue, priority, group_key, started_at)
      end)
    from lanes where id = any (lanes.ids)
    returning j.ctid as tid
  )
  select array_agg(tid) into v_tids from resumed;
  perform pgqueue.signal_moves(v_tids);
end $$;

-- The time of a lane's first waiting job from `p_since` on. An old snapshot keeps an index entry for each job
-- that has finished since then. So this goes back from now in growing spans, and stops once it is among those.
create or replace function pgqueue.lane_front(p_queue text, p_priority smallint, p_group text, p_since timestamptz)
returns timestamptz
language plpgsql strict as $$
declare
  c_most_passed constant integer := 32;
  c_read_before constant bigint := pgqueue.lane_entries_read();
  v_to timestamptz := clock_timestamp();
  v_span interval := '1 ms';
  v_from timestamptz;
  v_front timestamptz;
begin
  while v_to > p_since and pgqueue.lane_entries_read() - c_read_before <= c_most_passed loop
    v_from := greatest(p_since, v_to - v_span);
    -- Each half has the predicate of one partial index.
    v_front := least(v_front, case when p_group = '' then (
      select min(run_at) from pgqueue.job
      where queue_hash = pgqueue.hash_of(p_queue) and queue = p_queue and priority = p_priority and group_key = ''
        and gate is null and process_id is null and run_at between v_from and v_to
    ) else (
      select min(run_at) from pgqueue.job
      where queue_hash = pgqueue.hash_of(p_queue) and queue = p_queue and priority = p_priority and group_key > ''
        and group_key = p_group and gate is null and process_id is null and run_at between v_from and v_to
    ) end);
    v_to := v_from;
    v_span := 4 * v_span;
  end loop;
  return v_front;
end $$;

-- A queue's parked jobs, by id. They are found through their waits, since one more index on jobs would
-- slow every enqueue.
create or replace function pgqueue.parked_jobs(p_queue text, p_after_id bigint, p_limit bigint)
returns setof pgqueue.job
language sql stable as $$
  select j.*
  -- The queue is given as a range, so that only wait_queue has this order.
  from (
    select distinct queue, job_id from pgqueue.wait
    where (queue, job_id) > (p_queue, p_after_id) and queue <= p_queue
    order by queue, job_id
  ) w
  cross join lateral (select * from pgqueue.job where id = w.job_id offset 0) j
  where j.parked and j.process_id is null and j.run_at > statement_timestamp()
  limit p_limit
$$;
