alter table pgqueue.job
  -- The unique key of a job that no longer holds it: the job is over but for its outcome, was replaced
  -- while it ran, or undoes the job that had the key.
  add column former_key text collate "C",
  -- Rows of other tables may belong to it, such as a log or messages, and must go when it does.
  add column has_side_rows boolean,
  -- Each term costs every statement on this table about 2 microseconds, so check() has the other rules.
  -- "not valid" spares the upgrade a scan, and still binds every new row.
  add constraint job_gate check (gate = any ('{flow,key,order,timer,wait,suspect}')) not valid,
  add constraint job_owner check ((process_id is null) = (ticket is null)) not valid;
