-- The lines of job.log. A claim and a position in its attempt name a line, so a write can be repeated.
create table pgqueue.job_log (
  job_id bigint not null,
  ticket bigint not null,
  process_id integer not null,
  position integer not null,
  -- The order of a job's lines, whatever the clocks say.
  number bigint generated always as identity,
  logged_at timestamptz not null,
  attempt integer not null,
  message json not null,
  primary key (job_id, process_id, ticket, position)
);
