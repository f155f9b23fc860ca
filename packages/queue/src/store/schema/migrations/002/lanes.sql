-- One row for each group and priority that has had due jobs lately. It says whether the lane may go
-- next, so that a claim reads only lanes that can. Only claims write here, under their queue's lock.
-- A lane with none of `turn`, `wake_at` and `idle_since` waits for a hint.
create table pgqueue.lane (
  queue_hash bigint not null,
  group_hash bigint not null,
  -- The queue's round in which the row was written.
  round bigint not null,
  -- Lanes that may have a job to start are visited in this order.
  turn bigint,
  -- When its group's pause or rate limit ends.
  wake_at timestamptz,
  -- When it ran out of jobs.
  idle_since timestamptz,
  -- Its cursor: the first (run_at, id) at which a job may be waiting.
  from_at timestamptz not null,
  from_id bigint not null,
  priority smallint not null,
  queue text collate "C" not null,
  group_key text collate "C" not null
) with (
  autovacuum_vacuum_scale_factor = 0.02,
  autovacuum_vacuum_threshold = 2000,
  autovacuum_vacuum_cost_delay = 0,
  vacuum_index_cleanup = on,
  vacuum_truncate = off,
  toast.vacuum_truncate = off
);
alter table pgqueue.lane replica identity full;
-- With the round in the key, a look-up meets the live row before those that an old snapshot keeps.
create index lane_newest on pgqueue.lane (group_hash, priority, round desc);
create index lane_turn on pgqueue.lane (queue_hash, priority, turn) where turn is not null;
create index lane_wake on pgqueue.lane (queue_hash, wake_at) where wake_at is not null;
create index lane_idle on pgqueue.lane (queue_hash, idle_since) where idle_since is not null;

-- What others have to tell a queue's claims. Writers only append, so they wait for nobody.
create table pgqueue.lane_hint (
  queue text collate "C" not null,
  xid xid8 not null default pg_current_xact_id(),
  -- In parallel: lanes in which a job has begun to wait, and the earliest such job's time.
  groups text[],
  priorities smallint[],
  run_ats timestamptz[],
  -- The earliest time of a job that has got the gate 'timer'.
  timer_at timestamptz,
  -- The group of each counted job that has stopped running.
  stopped text[],
  -- A group whose pause or limits have changed.
  changed text
) with (
  autovacuum_vacuum_scale_factor = 0,
  autovacuum_vacuum_threshold = 2000,
  vacuum_index_cleanup = on,
  vacuum_truncate = off,
  toast.vacuum_truncate = off
);
alter table pgqueue.lane_hint
  replica identity full,
  alter groups set storage external,
  alter run_ats set storage external,
  alter stopped set storage external;
create index lane_hint_writer on pgqueue.lane_hint (queue, xid);

-- What one claim leaves for the next, in a queue with groups, ordering keys or limits. All of it can
-- be worked out again from the jobs.
create table pgqueue.queue_state (
  queue text collate "C" not null,
  -- Grows with each write, for the same reason as a lane's round.
  version bigint not null,
  -- Grows each time that lanes are given turns.
  round bigint not null,
  -- {priority: [the last turn that was served, the turn of the jobs in no group]}, for the
  -- priorities at which a lane has a turn.
  turns jsonb not null,
  -- No lane has an earlier `wake_at`.
  wake_at timestamptz,

  -- Hints are read, but for those of this transaction and later ones, and of the ones listed.
  next_xid xid8 not null,
  open_xids xid8[] not null,
  hinted_at timestamptz not null,
  -- The lowest id of the order hints that were put off.
  put_off_from bigint,
  -- No job behind the gate 'timer' is due earlier, and the last one that a claim has seen come due.
  timer_at timestamptz,
  seen_timer_at timestamptz not null,
  seen_timer_id bigint not null,

  -- The queue's limits as the last claim found them.
  limits jsonb not null,
  -- Under a concurrency limit: how many jobs are running.
  running_total integer,
  -- If groups may have such a limit: {group: running jobs}, and the group of each job not yet added.
  running jsonb,
  started text[],
  -- {group: priorities} of the lanes that wait for one of their group's jobs to stop.
  full_lanes jsonb not null,
  recount_at timestamptz,

  -- When the next sweep of the groups goes on, and after which priority and group.
  sweep_at timestamptz not null,
  swept_priority integer,
  swept_group text collate "C",
  primary key (queue, version)
) with (
  toast_tuple_target = 8160,
  autovacuum_vacuum_scale_factor = 0,
  autovacuum_vacuum_threshold = 2000,
  vacuum_index_cleanup = on,
  vacuum_truncate = off,
  toast.autovacuum_vacuum_scale_factor = 0,
  toast.autovacuum_vacuum_threshold = 2000,
  toast.vacuum_truncate = off
);
alter table pgqueue.queue_state
  alter running set storage external,
  alter started set storage external,
  alter full_lanes set storage external;

-- The windows that each queue has stated for a named rate limit.
create table pgqueue.shared_window (
  name text collate "C" not null,
  per_ms bigint not null,
  queue text collate "C" not null,
  primary key (name, per_ms, queue)
);
create index shared_window_queue on pgqueue.shared_window (queue);

-- True while the job is in its queue's running counts.
alter table pgqueue.job add column counted boolean;
