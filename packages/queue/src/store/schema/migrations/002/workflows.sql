alter table pgqueue.step
  -- 'receive' or 'children'. Null for a plain step, and for a sleep, which has a `wake_at`.
  add column kind text,
  -- The name of the message in `result`. Null for a receive that timed out.
  add column message_name text,
  -- In ascending order.
  add column child_ids bigint[],
  -- 'pending' or 'done', for a step that has a compensation.
  add column compensation text;

-- The last failure of a step.
create table pgqueue.step_failure (
  job_id bigint not null,
  name text collate "C" not null,
  -- How many of the step's own attempts have failed. It is 0 for a step that has none.
  attempts integer not null,
  failed_at timestamptz not null,
  -- Null once no attempt is left.
  retry_at timestamptz,
  error json not null,
  primary key (job_id, name)
);

-- A `receive` or `children` that has begun and has no answer yet.
create table pgqueue.wait (
  job_id bigint not null,
  name text collate "C" not null,
  queue text collate "C" not null,
  since timestamptz not null default clock_timestamp(),
  timeout_at timestamptz,
  -- Null for a wait for children.
  message_names text[] collate "C",
  primary key (job_id, name)
) with (autovacuum_vacuum_scale_factor = 0.05, vacuum_truncate = off, toast.vacuum_truncate = off);
create index wait_queue on pgqueue.wait (queue, job_id);

-- Unread messages. One that is received moves into its step.
create table pgqueue.message (
  job_id bigint not null,
  id bigint generated always as identity,
  sent_at timestamptz not null default clock_timestamp(),
  name text collate "C" not null,
  -- Its unique key, which is in message_key too.
  key text collate "C",
  payload json not null,
  primary key (job_id, name, id)
) with (autovacuum_vacuum_scale_factor = 0.05, vacuum_truncate = off, toast.vacuum_truncate = off);

-- The unique keys of all the messages that a job was sent.
create table pgqueue.message_key (
  job_id bigint not null,
  key text collate "C" not null,
  primary key (job_id, key)
);

-- How each child first ended. It is kept as long as the parent, whatever the child's keepFor.
create table pgqueue.child_outcome (
  parent_id bigint not null,
  job_id bigint not null,
  state text not null,
  result json,
  error text,
  primary key (parent_id, job_id)
);

-- The counts of a step's children are the sums of its rows. Children that end only add a row, so they
-- never wait for each other. Whoever holds the parent's lock folds the rows into one.
create table pgqueue.child_count (
  parent_id bigint not null,
  id bigint generated always as identity,
  counted_at timestamptz not null default clock_timestamp(),
  total integer not null default 0,
  completed integer not null default 0,
  dead integer not null default 0,
  cancelled integer not null default 0,
  step text collate "C" not null,
  primary key (parent_id, step, id)
) with (autovacuum_vacuum_scale_factor = 0.05, vacuum_truncate = off, toast.vacuum_truncate = off);

-- Which job runs the compensations of a job that died or was cancelled.
create table pgqueue.compensation (
  job_id bigint primary key,
  runner_id bigint not null unique
);
