-- The share of a table that makes about a thousand pages. It goes by the file's size, because the
-- planner's row counts are stale.
create or replace function pgqueue.sample_percent(p_table regclass) returns real
language sql as $$
  select least(100, 100 * 1000 * 8192.0 / greatest(1, pg_relation_size(p_table)))::real
$$;
