create index step_hold on pgqueue.step (job_id) where name = E'\x1fhold';
create index message_backlog on pgqueue.message (job_id, id) where backlog is not null;
