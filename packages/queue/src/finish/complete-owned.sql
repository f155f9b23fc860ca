-- Completes a job inside its handler's own transaction. False means that the process has lost the
-- job or that it was cancelled, and the transaction must roll back. `p_result` is as in end_jobs.
create or replace function pgqueue.complete_owned(
  p_process integer, p_ticket bigint, p_id bigint, p_result jsonb, p_progress json
) returns json
language plpgsql :index_plans as $$
begin
  perform from pgqueue.job
  where id = p_id and process_id = p_process and ticket = p_ticket and cancelling is not true
  for update;
  if not found then
    return 'false';
  end if;
  if p_progress is not null then
    update pgqueue.job set progress = p_progress where id = p_id;
  end if;
  perform pgqueue.end_jobs(array[p_id], 'completed', p_results => jsonb_build_object(p_id, p_result));
  return 'true';
end $$;
