alter table pgqueue.ended_job add column kind text collate "C", add column backoff jsonb;
