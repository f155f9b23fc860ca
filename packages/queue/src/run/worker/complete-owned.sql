-- Marks a job as completed, inside its handler's own transaction. It touches only that row, so the
-- transaction holds nothing that other jobs need. `p_result` is as in end_jobs. The COMMIT is sent with
-- this call, so only an error can stop it. It returns true.
create or replace function pgqueue.complete_owned(
  p_process integer, p_ticket bigint, p_id bigint, p_result jsonb, p_progress json
) returns json
-- One setting is enough for a look-up by primary key, and each costs every call.
language plpgsql set enable_seqscan = off as $$
begin
  update pgqueue.job set
    completion = coalesce(p_result, 'null'),
    progress = coalesce(p_progress, progress),
    dedupe_key = pgqueue.released_key(id, dedupe_key)
  where id = p_id and process_id = p_process and ticket = p_ticket and cancelling is not true;
  if not found then
    raise no_data_found using message = 'A job was cancelled or has another owner, so it cannot complete.';
  end if;
  return 'true';
end $$;
