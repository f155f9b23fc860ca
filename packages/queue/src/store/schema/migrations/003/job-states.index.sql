create index job_former_key on pgqueue.job (former_key, queue, group_key) where former_key is not null;
