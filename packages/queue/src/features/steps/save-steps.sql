-- Stores steps of many jobs in one commit, given as [{id, ticket, name, result, sleepMs, compensates},
-- ...] with each result as JSON text. It passes over a job that is locked or that the process does not own,
-- so that no step waits for another's job. Returns the positions of those steps, from 1, for save_step.
create or replace function pgqueue.save_steps(p_process integer, p_steps jsonb) returns json
language plpgsql :index_plans set lock_timeout = '100ms' as $$
declare
  v_first bigint[];
  v_compensating bigint[];
  v_skipped json;
begin
  with given as (
    select step.*, (
      -- Null if the job is passed over. A subquery for each step keeps the plan on the primary key.
      select (case when step.compensates then must_compensate else has_steps end) is not true from pgqueue.job
      where id = step.id and process_id = p_process and ticket = step.ticket and cancelling is not true
      for no key update skip locked
    ) as is_first
    from rows from (
      jsonb_to_recordset(p_steps) as (id bigint, ticket bigint, name text, result text, "sleepMs" bigint, compensates boolean)
    ) with ordinality step (id, ticket, name, result, sleep_ms, compensates, position)
  ), saved as (
    insert into pgqueue.step (job_id, name, result, wake_at, compensation)
    select id, name, result::json, clock_timestamp() + sleep_ms * interval '1 ms', case when compensates then 'pending' end
    from given where is_first is not null
  )
  select
    array_agg(id) filter (where is_first), array_agg(id) filter (where is_first and compensates),
    json_agg(position) filter (where is_first is null)
  into v_first, v_compensating, v_skipped
  from given;

  -- Later steps leave the row as it is, so that they conflict with no snapshot of another step.
  if v_first is not null then
    update pgqueue.job set has_steps = true, must_compensate = case when id = any (v_compensating) then true else must_compensate end
    where id = any (v_first);
  end if;
  return coalesce(v_skipped, '[]');
end $$;
