-- Set in the transaction of job.completeWith, to the job's result as end_jobs takes one. From then
-- on the job has completed, and whatever takes it from its owner moves it to the archive.
alter table pgqueue.job add column completion jsonb;

-- How many of the claim's jobs have no outcome yet. If that is unknown, it is null or too high.
alter table pgqueue.claim add column unrecorded integer;
