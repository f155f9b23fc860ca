-- Stores a step's result, or starts a sleep, if the process still owns the job. The lock on the job
-- lasts until commit, so no other process can take the job and miss the step. A step that has a
-- compensation is stored even after a cancel, since its work is done and must be undone.
create or replace function pgqueue.save_step(
  p_process integer, p_ticket bigint, p_id bigint, p_name text, p_result json, p_sleep_ms bigint,
  p_compensates boolean default false
) returns json
language plpgsql :index_plans as $$
begin
  update pgqueue.job set has_steps = true, must_compensate = nullif(p_compensates, false)
  where id = p_id and process_id = p_process and ticket = p_ticket and (cancelling is not true or p_compensates)
    and (case when p_compensates then must_compensate else has_steps end) is not true;
  -- Later steps only lock the row. Above READ COMMITTED, a second update would fail any step's
  -- transaction that is open at the same time.
  if not found then
    perform from pgqueue.job
    where id = p_id and process_id = p_process and ticket = p_ticket and (cancelling is not true or p_compensates)
    for share;
  end if;
  if not found then
    return 'false';
  end if;
  insert into pgqueue.step (job_id, name, result, wake_at, compensation)
  values (
    p_id, p_name, p_result, clock_timestamp() + p_sleep_ms * interval '1 ms',
    case when p_compensates then 'pending' end
  );
  return 'true';
end $$;
