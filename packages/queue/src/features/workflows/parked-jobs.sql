-- A queue's parked jobs, by id. They are found through their waits, since one more index on jobs would
-- slow every enqueue.
create or replace function pgqueue.parked_jobs(p_queue text, p_after_id bigint, p_limit bigint)
returns setof pgqueue.job
language sql stable as $$
  select j.*
  -- The queue is given as a range, so that only wait_queue has this order.
  from (
    select distinct queue, job_id from pgqueue.wait
    where (queue, job_id) > (p_queue, p_after_id) and queue <= p_queue
    order by queue, job_id
  ) w
  cross join lateral (select * from pgqueue.job where id = w.job_id offset 0) j
  where j.parked and j.process_id is null and j.run_at > statement_timestamp()
  limit p_limit
$$;
