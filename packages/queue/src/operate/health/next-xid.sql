-- The first transaction id that this statement cannot see, as a number that never wraps around.
create or replace function pgqueue.next_xid() returns bigint
language sql stable as $$
  select pg_snapshot_xmax(pg_current_snapshot())::text::bigint
$$;
