-- Sends a process's collected wake-ups, given as [[queue, microseconds], ...].
create or replace function pgqueue.send_wakes(p_wakes jsonb, p_sender text) returns void
language plpgsql as $$
begin
  perform pgqueue.wake(wake ->> 0, pgqueue.from_micros((wake -> 1)::bigint), p_sender)
  from jsonb_array_elements(p_wakes) wake;
end $$;
