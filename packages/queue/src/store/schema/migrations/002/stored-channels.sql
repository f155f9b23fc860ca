-- The messages of stored channels. A row is a segment: up to 1000 messages of one key that were
-- stored together. A message's id is its segment's time in microseconds, times 1000, plus its index
-- there. Unlike a counter, a time is not given out again after a failover has lost commits.
create table pgqueue.channel_segment (
  last_id bigint not null,
  -- The last id before it with the same key, and with any key, or 0. A reader that finds another id
  -- here than its own knows that it has missed something.
  previous_id bigint not null,
  previous_in_channel bigint not null,
  expires_at timestamptz not null,
  -- No transaction before this one has a message left in pending_message.
  pending_from xid8 not null,
  channel text collate "C" not null,
  -- Empty for no key.
  key text collate "C" not null,
  -- One line of JSON for each message. A key's last segment outlives them for a while, with null.
  payloads text,
  primary key (channel, last_id)
) with (
  autovacuum_vacuum_scale_factor = 0.05,
  autovacuum_vacuum_cost_delay = 0,
  vacuum_index_cleanup = on,
  vacuum_truncate = off,
  toast.vacuum_truncate = off,
  toast_tuple_target = 8160
);
-- Compressing would cost more than all the rest of a write.
alter table pgqueue.channel_segment alter payloads set storage external;
create index channel_segment_key on pgqueue.channel_segment (channel, key, last_id);
create index channel_segment_expiry on pgqueue.channel_segment (expires_at);

-- A message that was written in a user's transaction waits here, and gets its id after the commit.
-- So that transaction holds no lock that another writer needs.
create table pgqueue.pending_message (
  ordinal bigint generated always as identity,
  xid xid8 not null default pg_current_xact_id(),
  keep_ms bigint not null,
  channel text collate "C" not null,
  key text collate "C" not null,
  payload text not null
) with (
  autovacuum_vacuum_scale_factor = 0,
  autovacuum_vacuum_threshold = 1000,
  autovacuum_vacuum_cost_delay = 0,
  vacuum_index_cleanup = on,
  vacuum_truncate = off,
  toast.vacuum_truncate = off
);
alter table pgqueue.pending_message replica identity full;
create index pending_message_xid on pgqueue.pending_message (channel, xid);

-- Numbers each message again as its transaction commits, so that ordinals follow the commits and
-- not the inserts. It is here because its trigger needs it before the other functions exist. It
-- finds the row by its address: a scan would make serializable transactions conflict.
create or replace function pgqueue.renumber_pending_message() returns trigger
language plpgsql set enable_seqscan = off set jit = off as $$
begin
  execute format('update %s set ordinal = default where ctid = $1', tg_relid::regclass) using new.ctid;
  return null;
end $$;

create constraint trigger renumber after insert on pgqueue.pending_message
deferrable initially deferred
for each row execute function pgqueue.renumber_pending_message();
