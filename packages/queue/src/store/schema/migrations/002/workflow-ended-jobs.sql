alter table pgqueue.ended_job
  add column version integer,
  add column parent_id bigint,
  add column parent_step text collate "C",
  add column must_compensate boolean,
  add column compensates_id bigint;
