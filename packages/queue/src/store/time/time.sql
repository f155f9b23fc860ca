-- A time as JavaScript's Date takes it, whatever the session's time zone. Null for infinity.
create or replace function pgqueue.epoch_ms(p_time timestamptz) returns bigint
language sql stable as $$
  select case when isfinite(p_time) then floor(extract(epoch from p_time) * 1000)::bigint end
$$;

-- Cursors and wake-ups carry times as whole microseconds, which a JavaScript Date would round.
create or replace function pgqueue.to_micros(p_time timestamptz) returns bigint
language sql stable as $$
  select (extract(epoch from p_time) * 1000000)::bigint
$$;

-- The reverse of to_micros. Whole seconds are converted apart, because intervals multiply in
-- floating point, which would round a time that is centuries ahead.
create or replace function pgqueue.from_micros(p_micros bigint) returns timestamptz
language sql stable as $$
  select to_timestamp(p_micros / 1000000) + p_micros % 1000000 * interval '1 microsecond'
$$;

-- How long a process should wait for a moment on the database's clock, but at most a day.
create or replace function pgqueue.ms_until(p_time timestamptz) returns integer
language sql as $$
  select case when p_time is not null then
    ceil(1000 * greatest(0, least(86400,
      date_part('epoch', p_time) - date_part('epoch', clock_timestamp()))))::integer
  end
$$;
