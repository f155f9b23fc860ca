-- The running jobs of a queue, found through its open claims.
create or replace function pgqueue.running_jobs(p_queue text) returns setof pgqueue.job
language sql stable as $$
  select owned.*
  from pgqueue.claim c
  cross join lateral (
    select * from pgqueue.job j
    where j.id = any (c.job_ids) and j.process_id = c.process_id and j.ticket = c.ticket
    -- `offset 0` keeps this a look-up by id for each claim, instead of a join that could read every
    -- job.
    offset 0
  ) owned
  where c.queue = p_queue
$$;
