-- The time in a place; see scan_jobs. Whole seconds are converted apart, because intervals multiply
-- in floating point, and a page that ends centuries ahead must still go on from its exact end.
create or replace function pgqueue.time_of_place(p_place jsonb) returns timestamptz
language sql stable as $$
  select to_timestamp(micros / 1000000) + micros % 1000000 * interval '1 microsecond'
  from (select (p_place ->> 'at')::bigint) place (micros)
$$;
