-- publish_many for a batch that several callers share, as enqueue_keyed is to enqueue_many.
create or replace function pgqueue.publish_keyed(
  p_topics text[], p_payloads json, p_options jsonb, p_sender text, p_wait_ms integer
) returns json
language plpgsql set lock_timeout = 0 as $$
begin
  perform set_config('lock_timeout', p_wait_ms::text, true);
  return pgqueue.publish_many(p_topics, p_payloads, p_options, p_sender);
exception
  when lock_not_available or query_canceled then
    return null;
end $$;
