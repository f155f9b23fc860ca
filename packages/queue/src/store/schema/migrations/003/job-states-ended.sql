alter table pgqueue.ended_job add column has_side_rows boolean;
alter table pgqueue.dead_job
  add constraint dead_job_stays check (expires_at is null and result is null) not valid;
alter table pgqueue.archived_job
  add constraint archived_job_expires check (expires_at is not null) not valid;
