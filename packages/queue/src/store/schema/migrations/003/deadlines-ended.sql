alter table pgqueue.ended_job add column deadline timestamptz;
