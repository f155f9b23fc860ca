-- claim_jobs for a handler whose version is above 1. take_jobs reads the version from this transaction's
-- setting. As an eleventh parameter of claim_jobs, it would let the workers of 0.1.0 call that function.
create or replace function pgqueue.claim_as_version(
  p_process integer, p_ticket bigint, p_queue text, p_limit integer, p_free integer,
  p_max_attempts integer, p_keep_ms bigint, p_cursors jsonb, p_suspect boolean, p_start_window_ms integer,
  p_version integer
) returns table (reply text, large_payload json)
language plpgsql as $$
begin
  perform set_config('nestjs_pg_queue.version', p_version::text, true);
  return query select * from pgqueue.claim_jobs(
    p_process, p_ticket, p_queue, p_limit, p_free, p_max_attempts, p_keep_ms, p_cursors, p_suspect, p_start_window_ms
  );
end $$;
