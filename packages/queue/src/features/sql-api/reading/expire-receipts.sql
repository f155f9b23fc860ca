-- Fails the attempts whose visibility timeout has ended. Each job keeps its `run_at`, so it is due at
-- once. It does not count as a crash: a slow reader is no sign that the job kills processes.
create or replace function pgqueue.expire_receipts(p_queue text) returns void
language plpgsql as $$
declare
  c_timeout constant jsonb := '{"error": {
    "name": "PgQueueError", "code": "JOB_TIMEOUT",
    "message": "Its reader neither completed nor failed this job within the visibility timeout."
  }}';
  v_now timestamptz := clock_timestamp();
  v_receipt pgqueue.receipt;
begin
  for v_receipt in
    select * from pgqueue.receipt where queue = p_queue and expires_at <= v_now
    order by expires_at
    limit 1000
    for update skip locked
  loop
    perform from pgqueue.job where id = v_receipt.job_id for update skip locked;
    continue when not found;
    delete from pgqueue.receipt where id = v_receipt.id;
    -- This wakes the queue.
    perform pgqueue.return_jobs(
      v_receipt.process_id, array[v_receipt.ticket], jsonb_build_object(v_receipt.job_id, c_timeout)
    );
    perform pgqueue.close_reads(array[v_receipt.process_id], array[v_receipt.ticket], null);
  end loop;
end $$;
