-- Locks a receipt and its job. An error, rather than a value that can be overlooked, refuses one
-- that is no longer good: work in the same transaction must not commit.
create or replace function pgqueue.lock_receipt(p_receipt uuid, p_even_if_cancelled boolean)
returns pgqueue.receipt
language plpgsql as $$
declare
  v_receipt pgqueue.receipt;
  v_cancelled boolean;
begin
  select * into v_receipt from pgqueue.receipt where id = p_receipt for update;
  select cancelling into v_cancelled from pgqueue.job
  where id = v_receipt.job_id and process_id = v_receipt.process_id and ticket = v_receipt.ticket
  for update;

  if not found or v_receipt.expires_at <= clock_timestamp() then
    raise object_not_in_prerequisite_state using detail = 'JOB_LOST', message =
      'The receipt is unknown, used or expired, and its job may be running elsewhere. '
      'Call extend_job before the visibility timeout ends.';
  elsif v_cancelled and not p_even_if_cancelled then
    raise object_not_in_prerequisite_state using detail = 'JOB_CANCELLED', message = format(
      'Job %s was cancelled. Stop working on it, then call fail_job.', v_receipt.job_id
    );
  end if;
  return v_receipt;
end $$;
