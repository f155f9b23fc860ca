-- Stores a step's last failure, if the process still owns the job. Without `p_retry_ms` it is final.
create or replace function pgqueue.save_step_failure(
  p_process integer, p_ticket bigint, p_id bigint, p_name text, p_attempts integer, p_error json, p_retry_ms bigint
) returns json
language plpgsql :index_plans as $$
begin
  if not pgqueue.lock_for_step(p_process, p_ticket, p_id) then
    return 'false';
  end if;
  insert into pgqueue.step_failure (job_id, name, attempts, failed_at, retry_at, error)
  values (p_id, p_name, p_attempts, clock_timestamp(), clock_timestamp() + p_retry_ms * interval '1 ms', p_error)
  on conflict (job_id, name) do update set
    (attempts, failed_at, retry_at, error) = (excluded.attempts, excluded.failed_at, excluded.retry_at, excluded.error);
  return 'true';
end $$;
