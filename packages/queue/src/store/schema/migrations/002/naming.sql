-- The jobs that have each tag, in any state. A row lasts as long as its job is kept.
create table pgqueue.job_tag (
  tag text collate "C" not null,
  job_id bigint not null,
  primary key (tag, job_id)
) with (autovacuum_vacuum_scale_factor = 0.05, vacuum_truncate = off, toast.vacuum_truncate = off);
create index job_tag_job on pgqueue.job_tag (job_id);

-- Unique keys that stay taken after their job's end. A row may outlast its job.
create table pgqueue.key_hold (
  dedupe_key text collate "C" not null,
  queue text collate "C" not null,
  group_key text collate "C" not null,
  job_id bigint not null,
  hold_ms bigint not null,
  -- Infinity until the job has ended.
  expires_at timestamptz not null default 'infinity',
  primary key (dedupe_key, queue, group_key)
) with (vacuum_truncate = off, toast.vacuum_truncate = off);
create index key_hold_job on pgqueue.key_hold (job_id);
create index key_hold_expiry on pgqueue.key_hold (expires_at);

-- `hold_ms` is how long its unique key stays taken after its end. `follower_id` is the next job
-- with that key, which waits for this one to end; see follow_predecessors.
alter table pgqueue.job
  add column tags text[],
  add column hold_ms bigint,
  add column follower_id bigint;

alter table pgqueue.ended_job
  add column tags text[],
  add column hold_ms bigint;
