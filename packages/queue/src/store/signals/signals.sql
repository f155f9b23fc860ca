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

-- Sends a process's collected wake-ups, given as [[queue, microseconds], ...].
create or replace function pgqueue.send_wakes(p_wakes jsonb, p_sender text) returns void
language plpgsql as $$
begin
  perform pgqueue.wake(wake ->> 0, pgqueue.from_micros((wake -> 1)::bigint), p_sender)
  from jsonb_array_elements(p_wakes) wake;
end $$;

-- Tells whoever watches these jobs, on commit, to look at them again.
create or replace function pgqueue.announce(p_ids bigint[]) returns void
language sql as $$
  select pgqueue.notify_ids('pgqueue:job', p_ids)
$$;

-- Sends job ids on a channel, separated by commas. 300 ids of 19 digits fit in one notification.
create or replace function pgqueue.notify_ids(p_channel text, p_ids bigint[]) returns void
language plpgsql strict as $$
begin
  for i in 1 .. cardinality(p_ids) by 300 loop
    perform pg_notify(p_channel, array_to_string(p_ids[i:i + 299], ','));
  end loop;
end $$;
