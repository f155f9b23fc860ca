-- What pods of the first release call in place of mark_completed. False means that the process has
-- lost the job or that it was cancelled, and the transaction must roll back.
create or replace function pgqueue.complete_owned(
  p_process integer, p_ticket bigint, p_id bigint, p_result jsonb, p_progress json
) returns json
language plpgsql :index_plans as $$
begin
  update pgqueue.job set
    completion = coalesce(p_result, 'null'),
    progress = coalesce(p_progress, progress),
    dedupe_key = pgqueue.released_key(id, dedupe_key)
  where id = p_id and process_id = p_process and ticket = p_ticket and cancelling is not true;
  return to_json(found);
end $$;
