create table pgqueue.throttle (
  queue text collate "C" not null,
  group_key text collate "C" not null,
  key text collate "C" not null,
  job_id bigint not null,
  expires_at timestamptz not null,
  primary key (queue, group_key, key)
);
create index throttle_expiry on pgqueue.throttle (expires_at);

-- Lines of ordering keys that may need a new head. Writers only append, so they never wait for each other.
create table pgqueue.order_hint (
  queue text collate "C" not null,
  id bigint generated always as identity,
  lines bigint[] not null,
  primary key (queue, id)
) with (
  autovacuum_vacuum_scale_factor = 0,
  autovacuum_vacuum_threshold = 2000,
  vacuum_truncate = off
);
-- Hashes do not compress.
alter table pgqueue.order_hint alter lines set storage external;
