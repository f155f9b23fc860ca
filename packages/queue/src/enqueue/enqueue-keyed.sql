-- enqueue_many for a batch that several callers share. An open transaction may hold one of its
-- keys: after `p_wait_ms` this enqueues nothing and returns null, so that the process can send the
-- other callers' jobs on their own.
create or replace function pgqueue.enqueue_keyed(
  p_queue text, p_payloads json, p_options jsonb, p_sender text, p_wait_ms integer
) returns text
-- Naming the setting here restores it on return, so that the commit may wait as long as it needs.
language plpgsql set lock_timeout = 0 as $$
begin
  perform set_config('lock_timeout', p_wait_ms::text, true);
  return pgqueue.enqueue_many(p_queue, p_payloads, p_options, p_sender);
exception
  -- A timeout that fires just as its lock is granted can be reported as a cancellation.
  when lock_not_available or query_canceled then
    return null;
end $$;
