-- Records a batch of one process's outcomes, and closes the claims in `p_closed`. `p_marked` has the
-- jobs whose completeWith has committed, and `p_counts` the number of outcomes under each ticket.
-- A job that lacks one of its steps in `p_relied_on` runs again, whatever its outcome.
--
-- A process never reuses a ticket and gives each claimed job one outcome, so a job that carries this
-- process and one of these tickets is still in the attempt that the outcome is about. For the same
-- reason, sending the batch again after a lost reply changes nothing.
-- It gives up on a lock after `p_wait_ms` or a second, since other outcomes wait behind it.
-- Returns how many outcomes were accepted.
create or replace function pgqueue.record_outcomes(
  p_process integer, p_tickets bigint[], p_completed bigint[], p_results jsonb, p_returns jsonb,
  p_closed bigint[], p_marked bigint[] default null, p_counts integer[] default null,
  p_relied_on jsonb default null, p_wait_ms integer default null
) returns integer
language plpgsql :index_plans set lock_timeout = '1s' as $$
declare
  v_accepted integer := 0;
  v_known integer := 0;
  v_sent integer := 0;
  v_count integer;
  v_claim record;
  v_ticket bigint;
  v_first_ticket bigint;
begin
  if p_wait_ms is not null then
    perform set_config('lock_timeout', p_wait_ms::text, true);
  end if;
  if p_relied_on is not null then
    v_accepted := pgqueue.settle_owned(p_process, p_tickets, array(
      select json_array_elements_text(pgqueue.jobs_lacking_steps(p_relied_on))::bigint
    ));
  end if;
  if p_returns is not null then
    v_accepted := v_accepted + pgqueue.return_jobs(p_process, p_tickets, p_returns);
  end if;
  if cardinality(p_completed) > 0 then
    v_accepted := v_accepted + pgqueue.end_jobs(p_completed, 'completed', p_process, p_tickets, p_results);
  end if;
  if cardinality(p_marked) > 0 then
    v_accepted := v_accepted + pgqueue.settle_owned(p_process, p_tickets, p_marked);
  end if;

  -- A claim's row is the only way to find its running jobs, so it is not deleted just because the
  -- process says that it is done: a crash of the database may have lost an earlier batch. If the count
  -- of unrecorded jobs reaches zero, none was lost. Otherwise settle_owned checks each job of the
  -- claim.
  foreach v_count in array coalesce(p_counts, '{}') loop
    v_sent := v_sent + v_count;
  end loop;
  p_counts := case when v_sent = v_accepted then p_counts end;

  -- A plan that was made for an empty table reads all of the process's claims, with those that an old
  -- snapshot keeps, unless it is given a lower bound.
  foreach v_ticket in array p_tickets || p_closed loop
    v_first_ticket := least(v_first_ticket, v_ticket);
  end loop;
  if not p_tickets <@ p_closed then
    update pgqueue.claim set unrecorded = unrecorded - p_counts[array_position(p_tickets, ticket)]
    where process_id = p_process and ticket = any (p_tickets) and ticket <> all (p_closed) and ticket >= v_first_ticket;
    get diagnostics v_known = row_count;
  end if;
  if cardinality(p_closed) > 0 then
    for v_claim in
      delete from pgqueue.claim where process_id = p_process and ticket = any (p_closed) and ticket >= v_first_ticket
      returning ticket, case
        when (unrecorded = p_counts[array_position(p_tickets, ticket)]) is not true then job_ids
      end as unproven_ids
    loop
      v_known := v_known + 1;
      if v_claim.unproven_ids is not null then
        perform pgqueue.settle_owned(p_process, array[v_claim.ticket], v_claim.unproven_ids);
      end if;
    end loop;
  end if;

  -- If the database has lost a claim in a crash, its job ids may since have come to mean other
  -- attempts, or other jobs, under the batch's other tickets. This error makes the process send the
  -- batch in parts.
  if v_accepted > 0 and v_known < cardinality(p_tickets) and cardinality(p_tickets) > 1 then
    raise exception 'The outcomes of a claim that the database has lost must be sent apart.';
  end if;
  return v_accepted;
end $$;

-- Settles those of `p_ids` that a process still owns although its attempts at them are over. One
-- that completeWith has marked completes. For any other, the database has lost a commit in a crash
-- or a failover, and the job runs again. Returns how many there were.
create or replace function pgqueue.settle_owned(p_process integer, p_tickets bigint[], p_ids bigint[])
returns integer
language plpgsql as $$
declare
  v_marked bigint[];
  v_lost bigint[];
  v_settled integer := 0;
begin
  select array_agg(id) filter (where completion is not null), array_agg(id) filter (where completion is null)
  into v_marked, v_lost
  from pgqueue.job
  where id = any (p_ids) and process_id = p_process and ticket = any (p_tickets);

  if v_marked is not null then
    v_settled := pgqueue.end_jobs(v_marked, 'completed', p_process, p_tickets);
  end if;
  if v_lost is not null then
    v_settled := v_settled + pgqueue.return_jobs(p_process, p_tickets, (
      select jsonb_object_agg(id, jsonb_build_object('error', jsonb_build_object(
        'name', 'PgQueueError',
        'code', 'JOB_LOST',
        'message', 'The database lost the outcome of this attempt, as a crash or a failover can.'
      )))
      from unnest(v_lost) id
    ));
  end if;
  return v_settled;
end $$;

-- `p_relied_on` maps job ids to the names of outcomes that their attempts have stored, and of waits that they
-- have parked in, with a prefix. Returns the jobs for which a crash or a failover has since lost one.
create or replace function pgqueue.jobs_lacking_steps(p_relied_on jsonb) returns json
language plpgsql :index_plans as $$
begin
  return (
    select coalesce(json_agg(distinct job.key), '[]')
    from jsonb_each(p_relied_on) job,
      -- jsonb_array_elements_text would cost more than the look-up does.
      lateral (select job.value ->> generate_series(0, jsonb_array_length(job.value) - 1)) relied (name)
    where case
      when starts_with(relied.name, E'\x1fwait ')
      then (select true from pgqueue.wait where job_id = job.key::bigint and name = substr(relied.name, 7))
      -- The row may be there from before its outcome.
      else (select coalesce(state in ('done', 'failed'), true) from pgqueue.step where job_id = job.key::bigint and name = relied.name)
    end is not true
  );
end $$;

-- Which of these jobs have their row or their flow's locked by another transaction.
-- Returns a JSON array of ids.
create or replace function pgqueue.locked_jobs(p_ids bigint[]) returns json
language plpgsql :pinned_plans as $$
declare
  v_free bigint[] := array(
    select id from pgqueue.job j
    where id = any (p_ids)
      and (flow_id is null or flow_id = (select id from pgqueue.flow where id = j.flow_id for update skip locked))
    for update skip locked
  );
begin
  return to_json(array(
    select id::text from pgqueue.job where id = any (p_ids)
    except
    select unnest(v_free)::text
  ));
end $$;
