-- The job of the same read that is likely to be finished last. While it runs, their claim is still needed.
alter table pgqueue.receipt add column last_job_id bigint;
