-- This table has no check constraint: each would cost every write microseconds. check() has its rules.
alter table pgqueue.job
  -- The unique key of a job that no longer holds it: the job is over but for its outcome, was replaced
  -- while it ran, or undoes the job that had the key.
  add column former_key text collate "C",
  -- Rows of other tables may belong to it, such as a log or messages, and must go when it does.
  add column has_side_rows boolean;
