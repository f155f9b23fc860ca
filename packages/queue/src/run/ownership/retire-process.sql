-- Ends a lease and fails the attempts that it still holds. Jobs that are locked just now are left
-- for the next rescue, and the process's row stays, marked lost, until none is left.
-- Returns {taken: how many jobs, dead: the first of those that had no attempt left, deaths: how many}.
create or replace function pgqueue.retire_process(p_process integer) returns json
language plpgsql :pinned_plans as $$
declare
  v_was_lost boolean;
  v_tickets bigint[];
  v_ids bigint[];
  v_returns jsonb;
  v_taken integer := 0;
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

  select array_agg(distinct c.ticket), array_agg(id) into v_tickets, v_ids
  from pgqueue.claim c, unnest(c.job_ids) id
  where c.process_id = p_process;

  select jsonb_object_agg(id, jsonb_build_object('crashed', true, 'error', jsonb_build_object(
    'name', 'PgQueueError',
    'code', 'JOB_LOST',
    'message', 'The process that held this job died or stopped renewing its lease.'
  )))
  into v_returns
  from (
    select id from pgqueue.job where id = any (v_ids) and process_id = p_process for update skip locked
  ) held;
  if v_returns is not null then
    v_taken := pgqueue.return_jobs(p_process, v_tickets, v_returns);
  end if;

  if not exists (select from pgqueue.job where id = any (v_ids) and process_id = p_process) then
    delete from pgqueue.claim where process_id = p_process;
    delete from pgqueue.process where id = p_process;
  end if;
  perform pgqueue.apply_declarations();
  return (
    select json_build_object('taken', v_taken, 'deaths', count(*), 'dead', (array_agg(
      json_build_object('id', id::text, 'queue', queue, 'attempt', attempt, 'group', nullif(group_key, ''))
    ))[:100])
    from pgqueue.dead_job
    where id = any (array(select key::bigint from jsonb_object_keys(v_returns) key))
  );
end $$;
