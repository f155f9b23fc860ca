-- The cursor of an ungrouped lane that has no due job left: a second before now, so that later claims
-- skip the dead index entries up to there. If an earlier job commits late, its wake-up rewinds the
-- cursor.
create or replace function pgqueue.cursor_when_drained(p_cursor jsonb, p_now timestamptz) returns jsonb
language sql stable as $$
  select greatest(p_cursor, jsonb_build_array(pgqueue.to_micros(p_now) - 1000000, '0'))
$$;
