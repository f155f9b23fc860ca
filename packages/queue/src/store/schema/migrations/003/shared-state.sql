-- SharedValues. A value is JSON text, or what the codec has made of that.
create table pgqueue.shared_value (
  expires_at timestamptz,
  key text collate "C" primary key,
  value text not null
) with (
  fillfactor = 80,
  autovacuum_vacuum_scale_factor = 0.05,
  autovacuum_vacuum_cost_delay = 0,
  vacuum_truncate = off,
  toast.vacuum_truncate = off
);
create index shared_value_expiry on pgqueue.shared_value (expires_at) where expires_at is not null;

-- The hits that count against one key of @nestjs/throttler.
create table pgqueue.hit_count (
  -- 52 bits of the key's hash.
  key bigint primary key,
  -- Only for the client's "reset" header.
  resets_at timestamptz not null,
  blocked_until timestamptz,
  expires_at timestamptz not null,
  total integer not null,
  -- `hits[n]` of the total stop counting at `ends[n]`.
  hits integer[] not null,
  ends timestamptz[] not null
) with (
  fillfactor = 70,
  autovacuum_vacuum_scale_factor = 0.05,
  autovacuum_vacuum_cost_delay = 0,
  vacuum_truncate = off,
  toast.vacuum_truncate = off
);
create index hit_count_expiry on pgqueue.hit_count (expires_at);

-- One row for each call of Locks.run that holds its key or waits for it. The lowest token holds it.
create table pgqueue.lock_request (
  token bigint not null,
  -- The call's number in its process.
  call bigint not null,
  -- When it began to hold, or to wait.
  since timestamptz not null,
  process_id integer not null,
  holds boolean not null,
  key text collate "C" not null,
  primary key (key, token)
) with (
  autovacuum_vacuum_scale_factor = 0,
  autovacuum_vacuum_threshold = 2000,
  autovacuum_vacuum_cost_delay = 0,
  vacuum_truncate = off,
  toast.vacuum_truncate = off
);

create sequence pgqueue.lock_token;
