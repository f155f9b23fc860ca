-- Tells workers, on commit, that a queue may have work from `p_from` on, so that they rewind their
-- cursors that far. A later time, such as a parked job's infinity, counts as now.
-- A process ignores wake-ups that name it as the sender.
create or replace function pgqueue.wake(p_queue text, p_from timestamptz, p_sender text default '')
returns void
language sql as $$
  select pg_notify(
    'pgqueue:wake', json_build_array(p_queue, pgqueue.to_micros(least(p_from, clock_timestamp())), p_sender)::text
  )
$$;
