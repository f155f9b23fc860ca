alter table pgqueue.job
  -- Its last run ended to wait for a message or for children. `run_at` is then its timeout. With no
  -- timeout that is infinity, and the gate is 'wait'.
  add column parked boolean,
  -- The version of the handler that first took it. Null stands for 1.
  add column version integer,
  -- For a child, the job and the step that made it.
  add column parent_id bigint,
  add column parent_step text collate "C",
  -- One of its stored steps has a compensation.
  add column must_compensate boolean,
  -- Set on the job that runs another job's compensations.
  add column compensates_id bigint;
