-- Public: fails the attempt at a job that was read. Without `retry_in` the wait is that of the
-- default backoff.
create or replace function pgqueue.fail_job(
  receipt uuid, error text, retry_in interval default null, permanent boolean default false
) returns void
language plpgsql :index_plans as $$
declare
  v_spent record := pgqueue.spend_receipts(array[receipt], true);
  v_delay_ms bigint;
begin
  if retry_in is not null then
    v_delay_ms := pgqueue.checked_interval(retry_in, 'fail_job.retry_in', 0);
  else
    select
      least(:default_backoff_ms * 2 ^ least(attempt - 1, 60), :default_max_backoff_ms / (1 + :backoff_jitter))
      * (1 + random() * :backoff_jitter)
    into v_delay_ms
    from pgqueue.job where id = v_spent.job_ids[1];
  end if;

  -- This wakes the queue.
  perform pgqueue.return_jobs(v_spent.processes[1], v_spent.tickets, jsonb_build_object(v_spent.job_ids[1], jsonb_build_object(
    'delayMs', v_delay_ms,
    'permanent', permanent is true,
    'error', jsonb_build_object(
      'name', 'Error',
      'message', left(coalesce(error, 'Its reader gave no reason.'), :longest_error_message)
        || case when length(error) > :longest_error_message then '...' else '' end
    )
  )));
  perform pgqueue.close_reads(v_spent.processes, v_spent.tickets, null);
end $$;
