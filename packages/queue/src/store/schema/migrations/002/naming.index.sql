-- The ended jobs that had each key. `ltrim` takes off what released_key puts in front.
create index archived_job_key on pgqueue.archived_job (ltrim(dedupe_key, 'c0123456789'), queue, group_key, id)
  where dedupe_key is not null;
create index dead_job_key on pgqueue.dead_job (ltrim(dedupe_key, 'c0123456789'), queue, group_key, id)
  where dedupe_key is not null;
-- For keepDeadFor.
create index dead_job_end on pgqueue.dead_job (queue, ended_at);
