-- One group's jobs that are in no lane, so that counting them reads no other group's. Jobs in no
-- group, and those that go straight into their lane, are in neither.
create index job_gated_in_group on pgqueue.job (group_key, queue_hash, gate, run_at)
  where gate is not null and group_key > '';
create index dead_job_group on pgqueue.dead_job (group_key) where group_key > '';
