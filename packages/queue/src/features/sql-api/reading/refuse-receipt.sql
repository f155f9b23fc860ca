-- Raises the error for a receipt that is lost, or for one whose job `p_cancelled_id` was cancelled.
create or replace function pgqueue.refuse_receipt(p_cancelled_id bigint) returns void
language plpgsql as $$
begin
  if p_cancelled_id is null then
    raise object_not_in_prerequisite_state using detail = 'JOB_LOST', message =
      'The receipt is unknown, used or expired, and its job may be running elsewhere. '
      'Call extend_job before the visibility timeout ends.';
  end if;
  raise object_not_in_prerequisite_state using detail = 'JOB_CANCELLED', message = format(
    'Job %s was cancelled. Stop working on it, then call fail_job.', p_cancelled_id
  );
end $$;
