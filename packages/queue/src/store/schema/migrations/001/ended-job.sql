-- Jobs that are over. Both partitions have the same shape, so one statement ends any job.
create table pgqueue.ended_job (
  id bigint not null,
  run_at timestamptz not null,
  created_at timestamptz not null,
  started_at timestamptz,
  ended_at timestamptz not null,
  -- Null for a dead job, which stays until someone retries or deletes it.
  expires_at timestamptz,
  attempt integer not null,
  handler_max_attempts integer,
  priority smallint not null,
  state text collate "C" not null,
  queue text collate "C" not null,
  group_key text collate "C" not null,
  payload json not null,
  result json,
  -- Why the value that the handler returned could not be stored.
  result_error text,
  max_attempts integer,
  keep_ms bigint,
  meta jsonb,
  dedupe_key text collate "C",
  ordering_key text collate "C",
  flow_id bigint,
  errors jsonb,
  progress json,
  has_steps boolean
) partition by list (state);

create table pgqueue.archived_job partition of pgqueue.ended_job (primary key (id))
  for values in ('completed', 'cancelled')
  with (
    autovacuum_vacuum_scale_factor = 0.05,
    autovacuum_vacuum_cost_delay = 0,
    vacuum_index_cleanup = on,
    vacuum_truncate = off
  );
create index archived_job_cancelled on pgqueue.archived_job (queue, id) where state = 'cancelled';

-- One row for each batch of archived jobs that expire together. It stands in for an index on their
-- expiry, which would be a third of the archive's cost. A listed job may have been retried or deleted.
create table pgqueue.archive_batch (
  expires_at timestamptz not null,
  id bigint generated always as identity,
  size integer not null,
  queue text collate "C" not null,
  job_ids bigint[] not null,
  primary key (queue, expires_at, id)
) with (
  autovacuum_vacuum_scale_factor = 0.05,
  autovacuum_vacuum_cost_delay = 0,
  vacuum_truncate = off
);
alter table pgqueue.archive_batch alter job_ids set storage external;

create table pgqueue.dead_job partition of pgqueue.ended_job (primary key (id))
  for values in ('dead');
create index dead_job_queue on pgqueue.dead_job (queue, id);
