-- One row: the process that maintains the schema.
create table pgqueue.maintainer (
  process_id integer,
  -- Only the tables' owner may vacuum them and rebuild their indexes.
  owns_tables boolean not null default false,
  -- The next transaction id at `marked_at`. Whoever holds an older one has held it since then,
  -- which dates the slots and other roles' transactions for which Postgres gives no time.
  marked_xid bigint not null default 0,
  marked_at timestamptz not null default '-infinity'
) with (fillfactor = 20);
insert into pgqueue.maintainer default values;
