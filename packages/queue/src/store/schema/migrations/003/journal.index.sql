create index step_hold on pgqueue.step (job_id) where name = E'\x1fhold';
