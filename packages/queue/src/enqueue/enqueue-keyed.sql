-- enqueue_many for a batch that several callers share. An open transaction may hold one of its
-- keys; giving up quickly lets the process send the other callers' jobs on their own.
create or replace function pgqueue.enqueue_keyed(
  p_queue text, p_payloads json, p_options jsonb, p_sender text
) returns json
language plpgsql set lock_timeout = '25ms' as $$
begin
  return pgqueue.enqueue_many(p_queue, p_payloads, p_options, p_sender);
end $$;
