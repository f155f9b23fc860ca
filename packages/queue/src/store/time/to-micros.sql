-- Cursors and wake-ups carry times as whole microseconds, which a JavaScript Date would round.
create or replace function pgqueue.to_micros(p_time timestamptz) returns bigint
language sql stable as $$
  select (extract(epoch from p_time) * 1000000)::bigint
$$;
