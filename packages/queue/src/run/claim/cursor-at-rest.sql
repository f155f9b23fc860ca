-- The cursor of an ungrouped lane that has nothing left, so that it may follow the clock. Wake-ups
-- rewind it for late commits.
create or replace function pgqueue.cursor_at_rest(p_cursor jsonb, p_now timestamptz) returns jsonb
language sql stable as $$
  select greatest(p_cursor, jsonb_build_array(pgqueue.to_micros(p_now) - 1000000, '0'))
$$;
