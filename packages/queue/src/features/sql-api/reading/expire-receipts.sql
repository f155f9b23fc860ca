-- Fails the attempts whose visibility timeout has ended. Each job keeps its `run_at`, so it is due at
-- once. It does not count as a crash: a slow reader is no sign that the job kills processes.
create or replace function pgqueue.expire_receipts(p_queue text) returns void
language plpgsql as $$
declare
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
    perform pgqueue.spend_receipt(v_receipt, null, jsonb_build_object('error', jsonb_build_object(
      'name', 'PgQueueError',
      'code', 'JOB_TIMEOUT',
      'message', 'Its reader neither completed nor failed this job within the visibility timeout.'
    )));
  end loop;
end $$;
