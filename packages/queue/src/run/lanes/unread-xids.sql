-- The ranges of transactions that may have committed hints since a queue's claims last read them.
-- A cursor on a sequence would miss a late commit, and a scan from the front would get slower with
-- every hint that an old snapshot keeps. It is written so that the planner folds it into its caller.
create or replace function pgqueue.unread_xids(p_next xid8, p_open xid8[])
returns table (first_xid xid8, last_xid xid8)
language sql stable as $$
  select xid, xid from unnest(p_open) xid where pg_visible_in_snapshot(xid, pg_current_snapshot())
  union all
  select p_next, '18446744073709551615'
$$;
