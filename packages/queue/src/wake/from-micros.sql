create or replace function pgqueue.from_micros(p_micros bigint) returns timestamptz
language sql stable as $$
  select timestamptz 'epoch' + p_micros * interval '1 microsecond'
$$;
