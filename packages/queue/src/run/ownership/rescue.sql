-- Retires every other process whose lease has run out. `p_judge` is the process that asks. Returns a
-- list of the replies of retire_process.
create or replace function pgqueue.rescue_expired(p_judge integer, p_steady_ms bigint) returns json
language plpgsql :pinned_plans as $$
declare
  v_id integer;
  v_retired json[] := '{}';
begin
  -- This call may have been held up by an outage, which makes `p_steady_ms` out of date.
  perform from pgqueue.process
  where id = p_judge and clock_timestamp() - renewed_at > short_lease_ms * interval '1 ms';
  if found then
    return '[]';
  end if;

  -- The row lock checks the lease once more, in case it was renewed a moment ago.
  for v_id in
    select p.id from pgqueue.process p
    where p.id is distinct from p_judge and pgqueue.is_expired(p, p_steady_ms)
    order by p.id
    for update skip locked
  loop
    v_retired := array_append(v_retired, pgqueue.retire_process(v_id));
  end loop;
  return to_json(v_retired);
end $$;

-- Ends a lease and fails the attempts that it still holds. Jobs that meet a lock just now are left
-- for the next rescue, and the process's row stays, marked lost, until none is left.
-- Returns {taken: how many jobs, dead: the first of those that had no attempt left, deaths: how many}.
create or replace function pgqueue.retire_process(p_process integer) returns json
language plpgsql :pinned_plans as $$
declare
  v_was_lost boolean;
  v_tickets bigint[];
  v_ids bigint[];
  v_held bigint[];
  v_left bigint[];
begin
  select lost into v_was_lost from pgqueue.process where id = p_process for update;
  update pgqueue.process set lost = true where id = p_process;

  if not pg_try_advisory_xact_lock(hashtext('pgqueue:process'), p_process) then
    -- One of its claims is under way. If it still is at the next try, it is stuck sending its reply
    -- to a frozen process, and holds its jobs until its backend ends.
    if v_was_lost then
      perform pgqueue.end_stuck_claims(p_process, 0);
    end if;
    return null;
  end if;

  -- This waits for an enqueue that is taking one, so that its claim is seen below.
  delete from pgqueue.offer where process_id = p_process;
  select array_agg(distinct c.ticket), array_agg(id) into v_tickets, v_ids
  from pgqueue.claim c, unnest(c.job_ids) id
  where c.process_id = p_process;

  v_held := array(select id from pgqueue.job where id = any (v_ids) and process_id = p_process for update skip locked);
  v_left := pgqueue.try_move(nullif(v_held, '{}'), 'return', p_process, v_tickets, '{"crashed": true, "error": {
    "name": "PgQueueError", "code": "JOB_LOST", "message": "The process that held this job died or stopped renewing its lease."
  }}');

  if not exists (select from pgqueue.job where id = any (v_ids) and process_id = p_process) then
    delete from pgqueue.claim where process_id = p_process;
    delete from pgqueue.process where id = p_process;
  end if;
  perform pgqueue.apply_declarations();
  return (
    select json_build_object('taken', cardinality(v_held) - coalesce(cardinality(v_left), 0), 'deaths', count(*), 'dead', (array_agg(
      json_build_object('id', id::text, 'queue', queue, 'attempt', attempt, 'group', nullif(group_key, ''))
    ))[:100])
    from pgqueue.dead_job
    where id = any (v_held)
  );
end $$;

-- A claim commits only once its reply is sent. If nobody reads a large reply, its backend waits and
-- keeps the jobs locked. This ends the backends of a process's claims that are older than `p_age_ms`.
create or replace function pgqueue.end_stuck_claims(p_process integer, p_age_ms integer) returns void
language plpgsql as $$
begin
  perform pg_terminate_backend(l.pid)
  from pg_locks l
  join pg_stat_activity a on a.pid = l.pid and a.datid = l.database
  where l.locktype = 'advisory' and l.mode = 'ShareLock' and l.granted
    and (l.classid, l.objid, l.objsubid) = (hashtext('pgqueue:process')::oid, p_process::oid, 2)
    and a.datname = current_database()
    and a.xact_start < clock_timestamp() - p_age_ms * interval '1 ms';
exception when insufficient_privilege then
  null;
end $$;

-- A claim whose reply was lost has still happened. This hands back the jobs of every claim, from the first
-- ticket to the last, that the process does not know to be open, and withdraws such offers. A claim
-- with a job that meets a lock stays for the next poll.
create or replace function pgqueue.release_unheard_claims(
  p_process integer, p_last_ticket bigint, p_open_tickets bigint[], p_first_ticket bigint default 0
) returns void
language plpgsql :pinned_plans as $$
declare
  v_claim record;
begin
  -- This waits for an enqueue that is taking one, so that its claim is seen below.
  delete from pgqueue.offer
  where process_id = p_process and ticket between p_first_ticket and p_last_ticket and ticket <> all (p_open_tickets);
  for v_claim in
    select ticket, job_ids from pgqueue.claim
    where process_id = p_process and ticket between p_first_ticket and p_last_ticket and ticket <> all (p_open_tickets)
  loop
    if pgqueue.try_move(v_claim.job_ids, 'return', p_process, array[v_claim.ticket], '{}') is null then
      delete from pgqueue.claim where process_id = p_process and ticket = v_claim.ticket;
    end if;
  end loop;
end $$;

-- The running jobs of a queue, found through its open claims.
create or replace function pgqueue.running_jobs(p_queue text) returns setof pgqueue.job
language sql stable as $$
  select owned.*
  from pgqueue.claim c
  cross join lateral (
    select * from pgqueue.job j
    where j.id = any (c.job_ids) and j.process_id = c.process_id and j.ticket = c.ticket
    -- `offset 0` keeps this a look-up by id for each claim, instead of a join that could read every
    -- job.
    offset 0
  ) owned
  where c.queue = p_queue
$$;
