create sequence pgqueue.read_ticket;

-- One row for each job that was taken by read_jobs: its lease, and the proof of ownership.
create table pgqueue.receipt (
  id uuid primary key default gen_random_uuid(),
  job_id bigint not null,
  ticket bigint not null,
  expires_at timestamptz not null,
  process_id integer not null,
  -- The end of this job may let another start, under a limit or in an ordering key.
  makes_room boolean not null,
  queue text collate "C" not null
) with (
  autovacuum_vacuum_scale_factor = 0,
  autovacuum_vacuum_threshold = 2000,
  vacuum_truncate = off
);
create index receipt_expiry on pgqueue.receipt (queue, expires_at);

-- The group that was last served at each priority, which a worker would remember by itself.
create table pgqueue.read_turn (
  queue text collate "C" primary key,
  cursors jsonb not null
) with (fillfactor = 20);
