-- `xid` is the transaction that wrote the hint, or null once a claim has put it off.
-- `group_hashes` runs in parallel with the lines, if it is known.
alter table pgqueue.order_hint
  add column xid xid8,
  add column group_hashes integer[];
alter table pgqueue.order_hint alter xid set default pg_current_xact_id();
