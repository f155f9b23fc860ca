-- The share of a table that makes about `p_pages` pages. It goes by the file's size, because the
-- planner's row counts are stale.
create or replace function pgqueue.sample_percent(p_table regclass, p_pages integer default 1000) returns real
language sql as $$
  select least(100, 100 * p_pages * 8192.0 / greatest(1, pg_relation_size(p_table)))::real
$$;
