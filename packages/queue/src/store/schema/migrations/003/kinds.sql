alter table pgqueue.job add column kind text collate "C", add column backoff jsonb;

-- Set while lanes wait because a claim lacked the kinds of their jobs: a hash of the kinds that it had.
alter table pgqueue.queue_state add column passed_by bigint;
