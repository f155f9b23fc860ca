alter table pgqueue.job add column deadline timestamptz;
