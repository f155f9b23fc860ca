create sequence pgqueue.job_id;

-- Waiting and running jobs only. A job that uses no feature leaves every optional column null and
-- is in two indexes. No index mentions a column that a claim sets, and each page keeps room for a
-- second version of its rows, so a claim is a HOT update that writes to no index.
create table pgqueue.job (
  id bigint primary key default nextval('pgqueue.job_id'),
  run_at timestamptz not null,
  created_at timestamptz not null,
  attempt integer not null default 0,
  payload_bytes integer not null,
  priority smallint not null default 0,
  queue text collate "C" not null,
  -- Empty for a job in no group.
  group_key text collate "C" not null default '',
  -- What keeps the job out of job_ready:
  --   'timer'    it is in a group and not yet due, so that turns visit only groups with work
  --   'order'    it is not yet the head of its ordering key
  --   'flow'     a job that it comes after has not completed
  --   'suspect'  its processes keep dying, so it runs apart from other suspects
  gate text collate "C",

  -- Set by a claim. The pair (process_id, ticket) is the proof of ownership.
  process_id integer,
  handler_max_attempts integer,
  ticket bigint,
  started_at timestamptz,
  handler_keep_ms bigint,

  -- json rather than jsonb: it is faster, and it keeps NUL and unpaired surrogates.
  payload json not null,

  -- Set by the enqueue.
  max_attempts integer,
  keep_ms bigint,
  meta jsonb,
  -- 'u' and the unique key, or 'd' and the debounce key.
  dedupe_key text collate "C",
  ordering_key text collate "C",
  -- The job's place in its key's line. Null until it joins the line.
  order_seq bigint,
  flow_id bigint,

  errors jsonb,
  -- Attempts in a row that ended with the death of their process.
  crashes integer,
  progress json,
  has_steps boolean,
  -- Someone waits for this job, so its changes are announced.
  watched boolean,
  -- Cancelled while running: it keeps its slot and keys until its handler ends.
  cancelling boolean
) with (
  fillfactor = 42,
  autovacuum_vacuum_scale_factor = 0.02,
  autovacuum_vacuum_threshold = 10000,
  autovacuum_vacuum_cost_delay = 0,
  vacuum_index_cleanup = on,
  -- Truncation takes an exclusive lock, which would stall every enqueue.
  vacuum_truncate = off,
  toast.autovacuum_vacuum_scale_factor = 0.02,
  toast.autovacuum_vacuum_threshold = 10000,
  toast.autovacuum_vacuum_cost_delay = 0
);

-- Each (queue, priority, group_key) is a lane, in the order of claiming.
create index job_ready on pgqueue.job (queue, priority, group_key, run_at, id) where gate is null;
create index job_gated on pgqueue.job (queue, gate, run_at, id) where gate is not null;
create unique index job_dedupe on pgqueue.job (queue, group_key, dedupe_key)
  where dedupe_key is not null;
-- A key's head sorts first, then those behind it.
create index job_order on pgqueue.job
  (queue, group_key, ordering_key, (gate is not distinct from 'order'), order_seq)
  where order_seq is not null;
create index job_cancelling on pgqueue.job (id) where cancelling;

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
create index archived_job_expiry on pgqueue.archived_job (queue, expires_at);
create index archived_job_cancelled on pgqueue.archived_job (queue, id) where state = 'cancelled';

create table pgqueue.dead_job partition of pgqueue.ended_job (primary key (id))
  for values in ('dead');
create index dead_job_queue on pgqueue.dead_job (queue, id);

-- One row for each running process: its lease.
create table pgqueue.process (
  id integer generated always as identity (cycle) primary key,
  started_at timestamptz not null default clock_timestamp(),
  renewed_at timestamptz not null default clock_timestamp(),
  -- How long it may be silent, and how long if its session lock is gone too.
  lease_ms bigint not null,
  short_lease_ms bigint not null,
  -- When it took its session lock. Null while it holds none, as behind a pooler.
  locked_at timestamptz,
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

-- Rules for a whole queue (an empty group_key) or for one of its groups.
create table pgqueue.policy (
  queue text collate "C" not null,
  group_key text collate "C" not null,
  paused_until timestamptz,
  -- From the handler: {maxAttempts, keepMs, limits}.
  declared jsonb not null default '{}',
  -- Limits set at run time. A JSON null lifts the handler's limit.
  overrides jsonb not null default '{}',
  primary key (queue, group_key)
);

-- Starts that count against a rate limit, in buckets of a hundredth of its window.
create table pgqueue.rate_bucket (
  queue text collate "C" not null,
  group_key text collate "C" not null,
  started_by timestamptz not null,
  starts integer not null,
  expires_at timestamptz not null,
  primary key (queue, group_key, started_by)
) with (fillfactor = 50);
create index rate_bucket_expiry on pgqueue.rate_bucket (expires_at);

create table pgqueue.throttle (
  queue text collate "C" not null,
  group_key text collate "C" not null,
  key text collate "C" not null,
  job_id bigint not null,
  expires_at timestamptz not null,
  primary key (queue, group_key, key)
);
create index throttle_expiry on pgqueue.throttle (expires_at);

-- Ordering keys that may need a new head. Writers only append, so they never wait for each other.
create table pgqueue.order_hint (
  queue text collate "C" not null,
  id bigint generated always as identity,
  group_keys text[] not null,
  ordering_keys text[] not null,
  primary key (queue, id)
) with (
  autovacuum_vacuum_scale_factor = 0,
  autovacuum_vacuum_threshold = 2000,
  vacuum_truncate = off
);

create table pgqueue.flow (
  id bigint generated always as identity primary key,
  -- Jobs that have neither completed nor been cancelled.
  unfinished integer not null,
  expires_at timestamptz
) with (fillfactor = 70);
create index flow_expiry on pgqueue.flow (expires_at) where expires_at is not null;

-- A flow's graph. It outlives the jobs, so that results reach later jobs whatever their keepFor.
create table pgqueue.flow_node (
  job_id bigint primary key,
  flow_id bigint not null,
  -- Parents that have not completed.
  waiting_for integer not null,
  name text not null,
  queue text collate "C" not null,
  parent_ids bigint[] not null,
  child_ids bigint[] not null,
  -- 'completed' or 'cancelled'. Null until then, also while the job is dead.
  outcome text,
  result json
) with (fillfactor = 50);
create index flow_node_flow on pgqueue.flow_node (flow_id);

create table pgqueue.step (
  job_id bigint not null,
  name text collate "C" not null,
  saved_at timestamptz not null default clock_timestamp(),
  result json,
  -- Set for a sleep.
  wake_at timestamptz,
  primary key (job_id, name)
);
