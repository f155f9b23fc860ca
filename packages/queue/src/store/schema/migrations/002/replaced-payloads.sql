-- When a job's payload was last replaced. Its earlier errors and log lines may quote the old payload,
-- which is not kept, so redaction cannot mask its values there.
create table pgqueue.replaced_payload (
  job_id bigint primary key,
  replaced_at timestamptz not null
);
