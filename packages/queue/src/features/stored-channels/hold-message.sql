-- Writes a message in the caller's transaction. append-messages.sql gives it its id after the commit.
create or replace function pgqueue.hold_message(
  p_channel text, p_key text, p_keep_ms bigint, p_payload text
) returns void
language plpgsql as $$
begin
  insert into pgqueue.pending_message (channel, key, keep_ms, payload)
  values (p_channel, p_key, p_keep_ms, p_payload);
end $$;
