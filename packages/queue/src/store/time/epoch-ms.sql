-- A time as JavaScript's Date takes it, whatever the session's time zone. Null for infinity.
create or replace function pgqueue.epoch_ms(p_time timestamptz) returns bigint
language sql stable as $$
  select case when isfinite(p_time) then floor(extract(epoch from p_time) * 1000)::bigint end
$$;
