create table pgqueue.step (
  job_id bigint not null,
  name text collate "C" not null,
  saved_at timestamptz not null default clock_timestamp(),
  result json,
  -- Set for a sleep.
  wake_at timestamptz,
  primary key (job_id, name)
);
