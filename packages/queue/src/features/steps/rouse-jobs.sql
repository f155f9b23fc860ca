-- What the rest of the engine, and an operator, may do to a job that has a journal.

-- For a handler that has gone on after its run parked: makes the job due, and has its later runs stay for
-- `p_patience_ms` before they park. Returns false while that run's outcome is not yet recorded.
create or replace function pgqueue.rouse_job(p_process integer, p_ticket bigint, p_id bigint, p_patience_ms integer)
returns json
language plpgsql :index_plans as $$
declare
  v_job record;
begin
  select coalesce(compensates_id, id) as journal_id, process_id = p_process and ticket = p_ticket as is_running
  into v_job from pgqueue.job where id = p_id for no key update;
  if v_job.is_running then
    return 'false';
  elsif found then
    insert into pgqueue.step as old (job_id, name, kind, state, lag_ms)
    values (v_job.journal_id, E'\x1fpatience', 'note', 'done', p_patience_ms)
    on conflict (job_id, name) do update set lag_ms = greatest(old.lag_ms, excluded.lag_ms);
    perform pgqueue.unpark_jobs(array[p_id]);
  end if;
  return 'true';
end $$;

-- The live jobs that are held, each with the id of its journal.
create or replace function pgqueue.held_jobs() returns table (id bigint, queue text, journal_id bigint, roused_at timestamptz)
language sql stable as $$
  select j.id, j.queue, s.job_id, s.wake_at
  from pgqueue.step s
  -- `offset 0` keeps this a look-up by id for each hold.
  cross join lateral (
    select id, queue from pgqueue.job
    where id = coalesce((select runner_id from pgqueue.compensation where job_id = s.job_id), s.job_id) offset 0
  ) j
  where s.name = E'\x1fhold' and s.state = 'open'
$$;

-- Makes some of these queues' held jobs due, for a handler that has just started. Returns how many.
create or replace function pgqueue.rouse_held_jobs(p_queues text[]) returns integer
language plpgsql :index_plans as $$
declare
  c_most constant integer := 1000;
  v_held record;
begin
  select array_agg(id) as ids, array_agg(journal_id) as journal_ids into v_held
  from (
    select locked.id, held.journal_id from pgqueue.held_jobs() held
    cross join lateral (
      select id from pgqueue.job where id = held.id and process_id is null and run_at > clock_timestamp()
      for no key update skip locked
    ) locked
    -- One that was roused just now is soon tried again anyway, and this would never end.
    where held.queue = any (p_queues) and held.roused_at < clock_timestamp()
    limit c_most
  ) some_held;
  if v_held.ids is null then
    return 0;
  end if;
  update pgqueue.step set wake_at = clock_timestamp() + interval '10 s' where job_id = any (v_held.journal_ids) and name = E'\x1fhold';
  perform pgqueue.unpark_jobs(v_held.ids);
  return cardinality(v_held.ids);
end $$;

-- For a retry by hand of locked, waiting jobs: ends the sleep or the step's backoff that each is waiting
-- out. Returns how many of them were parked, which it makes due.
create or replace function pgqueue.hasten_steps(p_ids bigint[]) returns integer
language plpgsql as $$
declare
  v_now timestamptz := clock_timestamp();
  v_job record;
  v_has_slept boolean;
  v_parked bigint[] := '{}';
begin
  for v_job in
    select id, run_at, parked from pgqueue.job
    where id = any (p_ids) and has_steps and process_id is null and run_at > v_now
  loop
    -- A sleep that ends after the job is due, as one beside a failed step does, is not what holds it.
    update pgqueue.step set wake_at = v_now
    where job_id = v_job.id and wake_at > v_now and wake_at <= v_job.run_at + interval '1 s'
      and coalesce(state, 'open') = 'open' and coalesce(kind, 'sleep') in ('sleep', 'step');
    v_has_slept := found;
    update pgqueue.step_failure set retry_at = v_now
    where job_id = v_job.id and retry_at > v_now and retry_at <= v_job.run_at + interval '1 s';
    if v_job.parked and (v_has_slept or found) then
      v_parked := v_parked || v_job.id;
    end if;
  end loop;
  perform pgqueue.unpark_jobs(v_parked);
  return cardinality(v_parked);
end $$;

-- For jobs that a retry by hand has revived: has them look again at the bad news that they ended on. What
-- the handler went on from stays, so that a replay takes the same way.
create or replace function pgqueue.renew_failed_steps(p_ids bigint[]) returns void
language plpgsql as $$
begin
  update pgqueue.step set state = 'open', is_optional = true, is_provisional = null, result = null
  where job_id = any (p_ids) and is_provisional;
  delete from pgqueue.step_failure f
  where job_id = any (p_ids)
    -- `offset 0` keeps this a look-up by job for each failure.
    and not exists (select from pgqueue.step where job_id = f.job_id and saved_at > f.failed_at offset 0);

  -- A child whose parent is no longer waiting gets to end again.
  perform pgqueue.reopen_children(array(
    select id from pgqueue.job child
    where id = any (p_ids)
      and (parent_id = any (p_ids) or exists (select from pgqueue.dead_job where id = child.parent_id offset 0))
  ));
end $$;

-- Call it before a locked job's payload is replaced. The steps so far are undone with the one that they saw.
create or replace function pgqueue.keep_payload(p_id bigint) returns void
language plpgsql as $$
begin
  insert into pgqueue.step (job_id, name, kind, state, result)
  select coalesce(compensates_id, id), E'\x1freplaced ' || gen_random_uuid(), 'note', 'done', payload
  from pgqueue.jobs
  where id = p_id and state not in ('running', 'completed') and exists (select from pgqueue.journal_of(coalesce(compensates_id, id)));
end $$;
