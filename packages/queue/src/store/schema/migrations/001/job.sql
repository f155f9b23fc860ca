create sequence pgqueue.job_id;

-- Waiting and running jobs only. A job that uses no feature leaves every optional column null and
-- is in two indexes. No index mentions a column that a claim sets, and each page keeps room for a
-- second version of its rows, so a claim is a HOT update that writes to no index.
create table pgqueue.job (
  id bigint primary key default nextval('pgqueue.job_id'),
  run_at timestamptz not null,
  created_at timestamptz not null,
  -- hash_of(queue). A number in front makes the lanes' indexes much cheaper to write and search than text.
  queue_hash bigint not null,
  attempt integer not null default 0,
  payload_bytes integer not null,
  priority smallint not null default 0,
  queue text collate "C" not null,
  -- Empty for a job in no group.
  group_key text collate "C" not null default '',
  -- What keeps the job out of its lane:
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
  -- The line of its ordering key and its place there, 0 for the head. Null until it joins the line.
  line bigint,
  line_place bigint,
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

-- Each (queue, priority, group_key) is a lane, in the order of claiming. Jobs in no group have an
-- index of their own, since one without text is much cheaper to write.
create index job_ready on pgqueue.job (queue_hash, priority, run_at, id)
  where gate is null and group_key = '';
create index job_grouped on pgqueue.job (queue_hash, priority, group_key, run_at, id)
  where gate is null and group_key > '';
create index job_gated on pgqueue.job (queue, gate, run_at, id) where gate is not null;
-- The key leads, since it settles most comparisons by itself.
create unique index job_dedupe on pgqueue.job (dedupe_key, queue, group_key)
  where dedupe_key is not null;
create index job_order on pgqueue.job (line, line_place) where line is not null;
create index job_cancelling on pgqueue.job (id) where cancelling;
