-- One row for each running process: its lease.
create table pgqueue.process (
  id integer generated always as identity (cycle) primary key,
  started_at timestamptz not null default clock_timestamp(),
  renewed_at timestamptz not null default clock_timestamp(),
  -- How long it may be silent, and how long if its session lock is gone too.
  lease_ms bigint not null,
  short_lease_ms bigint not null,
  -- The server on which it holds its session lock, known by the time of that server's start. Null
  -- while it holds none, as behind a pooler.
  lock_server timestamptz,
  -- It has been judged dead, and its jobs are being rescued.
  lost boolean not null default false,
  listener text,
  details jsonb not null default '{}',
  declaration_ids integer[] not null default '{}'
) with (fillfactor = 20, autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 500);

-- One row for each claim with unfinished jobs. It stands in for an index of running jobs, at the
-- cost of one row a batch. A listed job is running only while it still carries the ticket.
create table pgqueue.claim (
  process_id integer not null,
  ticket bigint not null,
  queue text collate "C" not null,
  -- Under a rate limit: the latest moment at which the process will start these jobs.
  start_by timestamptz,
  job_ids bigint[] not null,
  primary key (process_id, ticket)
) with (
  autovacuum_vacuum_scale_factor = 0,
  autovacuum_vacuum_threshold = 2000,
  autovacuum_vacuum_cost_delay = 0,
  vacuum_truncate = off
);
create index claim_queue on pgqueue.claim (queue);
-- Compressing the list would cost more than the claim saves.
alter table pgqueue.claim alter job_ids set storage external;

-- What processes declare in code, such as a handler's limits. Ids grow, so of two definitions that
-- are both live during a rollout, the one first seen later wins however the old pods restart.
create table pgqueue.declaration (
  id integer generated always as identity primary key,
  kind text collate "C" not null,
  name text collate "C" not null,
  definition jsonb not null
);
create unique index declaration_identity on pgqueue.declaration (kind, name, md5(definition::text));
