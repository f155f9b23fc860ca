-- Called after storing something that these jobs may wait for: a message, or a child's outcome. It
-- never waits for a lock. Each job is either locked until the commit, so that it cannot park without
-- seeing what was stored, or left to a hint, which a claim reads after the commit.
--
-- `p_is_brief` says that the transaction commits right away. Any other locks only jobs that are parked,
-- which neither a claim nor an outcome needs. Says whether it has left a hint.
create or replace function pgqueue.resume_jobs(p_ids bigint[], p_is_brief boolean, p_in_claim boolean default false)
returns boolean
language plpgsql strict as $$
declare
  v_now timestamptz := clock_timestamp();
  -- Above READ COMMITTED, locking a row that has changed would fail the transaction.
  v_may_lock boolean := p_is_brief or current_setting('transaction_isolation') = 'read committed';
  v_locked record;
  v_others bigint[];
  v_hinted bigint[];
begin
  select
    coalesce(array_agg(id), '{}') as ids,
    array_agg(id) filter (where has_steps is not true) as unmarked_ids,
    array_agg(id) filter (where parked and process_id is null) as parked_ids,
    array_agg(id) filter (where process_id is null and run_at <= v_now + interval '1 s') as due_ids
  into v_locked
  from (
    select id, has_steps, parked, process_id, run_at from pgqueue.job
    where id = any (p_ids) and v_may_lock and case
      -- A watched job may be in a transaction that a change of its row would fail; see AttemptTransactions.
      when p_is_brief then has_steps or process_id is null or watched is not true
      else parked and process_id is null and run_at > v_now + interval '1 s'
    end
    for no key update skip locked
  ) locked;

  -- The mark has the job's messages deleted along with it.
  if v_locked.unmarked_ids is not null then
    update pgqueue.job set has_steps = true where id = any (v_locked.unmarked_ids);
  end if;
  perform pgqueue.end_waits(v_locked.parked_ids);
  -- A claim may have skipped the jobs that were locked here.
  if v_locked.due_ids is not null then
    perform pgqueue.wake(queue, min(run_at)) from pgqueue.job where id = any (v_locked.due_ids) group by queue;
  end if;

  -- The first test spares the usual call a query.
  if p_ids <> v_locked.ids then
    v_others := nullif(array(select unnest(p_ids) except select unnest(v_locked.ids)), '{}');
  end if;
  if v_others is null then
    return false;
  end if;
  v_hinted := pgqueue.hint_jobs(v_others, 'resume', p_in_claim);

  -- The rest have ended since the message for them was accepted.
  v_others := array(select unnest(v_others) except select unnest(v_hinted));
  if v_others <> '{}' then
    update pgqueue.ended_job set has_steps = true where id = any (v_others) and has_steps is not true;
    perform pgqueue.forget_steps(array(
      select unnest(v_others) except select id from pgqueue.jobs where id = any (v_others)
    ));
  end if;
  return v_hinted <> '{}';
end $$;
