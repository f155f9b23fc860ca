-- The reverse of to_micros. Whole seconds are converted apart, because intervals multiply in
-- floating point, which would round a time that is centuries ahead.
create or replace function pgqueue.from_micros(p_micros bigint) returns timestamptz
language sql stable as $$
  select to_timestamp(p_micros / 1000000) + p_micros % 1000000 * interval '1 microsecond'
$$;
