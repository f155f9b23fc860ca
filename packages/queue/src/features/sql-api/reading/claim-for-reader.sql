-- Claims one job under the options of the queue's last handler, and writes its receipt.
create or replace function pgqueue.claim_for_reader(
  p_process integer, p_queue text, p_visible_ms bigint, p_suspect boolean, inout cursors jsonb,
  out receipt uuid, out bytes integer, out more boolean
)
language plpgsql as $$
declare
  v_ticket bigint := nextval('pgqueue.read_ticket');
  v_max_attempts integer := coalesce((
    select (declared -> 'maxAttempts')::integer from pgqueue.policy
    where queue = p_queue and group_key = ''
  ), :default_max_attempts);
  v_reply json := (
    select reply from pgqueue.claim_jobs(
      p_process, v_ticket, p_queue, p_limit => 1, p_free => 1,
      p_max_attempts => v_max_attempts, p_keep_ms => pgqueue.declared_keep_ms(p_queue),
      p_cursors => cursors, p_suspect => p_suspect, p_start_window_ms => 0
    )
    where large_payload is null
  );
  -- This is the ClaimReply. The operator -> would parse the jobs after it too, and fail on a payload
  -- with NUL.
  v_summary jsonb := (select json_array_elements(v_reply) limit 1);
  v_id bigint := (select job_ids[1] from pgqueue.claim where process_id = p_process and ticket = v_ticket);
  v_is_ordered boolean;
begin
  cursors := v_summary -> 'cursors';
  more := v_summary -> 'more';
  if v_id is null then
    return;
  end if;

  select payload_bytes, ordering_key is not null into bytes, v_is_ordered from pgqueue.job where id = v_id;
  insert into pgqueue.receipt (job_id, process_id, ticket, queue, expires_at, makes_room)
  values (
    v_id, p_process, v_ticket, p_queue, clock_timestamp() + p_visible_ms * interval '1 ms',
    v_is_ordered or v_summary -> 'limited' = 'true'
  )
  returning id into receipt;
end $$;
