-- Claims up to `p_limit` jobs under the options of the queue's last handler. `job_ids` is null if
-- there are none, and `is_limited` says whether the queue limits how many run at once.
create or replace function pgqueue.claim_for_reader(
  p_process integer, p_queue text, p_limit integer, p_suspect boolean, p_declared jsonb, inout cursors jsonb,
  out job_ids bigint[], out more boolean, out is_limited boolean
)
language plpgsql as $$
declare
  v_ticket bigint := nextval('pgqueue.read_ticket');
  v_reply text;
  v_summary jsonb;
begin
  select reply into v_reply from pgqueue.claim_jobs(
    p_process, v_ticket, p_queue, p_limit => p_limit, p_free => p_limit,
    p_max_attempts => coalesce((p_declared -> 'maxAttempts')::integer, :default_max_attempts),
    p_keep_ms => coalesce((p_declared -> 'keepMs')::bigint, :default_keep_ms),
    p_cursors => cursors, p_suspect => p_suspect, p_start_window_ms => 0
  )
  where large_payload is null;
  -- This is the ClaimReply. The operator -> would fail on a payload with NUL in the jobs after it.
  v_summary := (select json_array_elements(v_reply::json) limit 1);
  cursors := v_summary -> 'cursors';
  more := v_summary -> 'more';
  is_limited := v_summary @> '{"limited": true}';
  select c.job_ids into job_ids from pgqueue.claim c where c.process_id = p_process and c.ticket = v_ticket;
end $$;
