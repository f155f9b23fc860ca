-- What holds for workflows; see check.sql.

create or replace function pgqueue.broken_parked_job_has_wait()
returns table (job_id bigint, detail text, advice text)
language sql stable as $$
  select j.id, 'It is parked with no timeout, but waits for nothing.',
    'Nothing will wake it. Cancel it, and enqueue it again if it must run.'
  from pgqueue.job j
  where j.gate = 'wait' and not exists (select from pgqueue.wait w where w.job_id = j.id)
$$;

create or replace function pgqueue.broken_child_counts_fit()
returns table (job_id bigint, detail text, advice text)
language sql stable as $$
  select parent_id, format('It counts %s unfinished children, and has %s.', counted.unfinished, coalesce(live.children, 0)),
    'It may go on too early, or wait for ever. Cancel it, and enqueue it again if it must run.'
  from (
    select parent_id, sum(total - completed - dead - cancelled) as unfinished from pgqueue.child_count group by parent_id
  ) counted
  left join (
    -- A child that is retried by hand keeps its first outcome.
    select parent_id, count(*) as children from pgqueue.job j
    where parent_id is not null
      and not exists (select from pgqueue.child_outcome o where (o.parent_id, o.job_id) = (j.parent_id, j.id))
    group by parent_id
  ) live using (parent_id)
  where counted.unfinished <> coalesce(live.children, 0)
$$;

-- The rows of a job that is being compensated stay as long as the job that compensates it.
create or replace function pgqueue.broken_workflow_data_has_job()
returns table (job_id bigint, detail text, advice text)
language sql stable as $$
  select distinct job_id, format('The job is gone, but has rows in "%s".', source),
    'They only take up space, but may hold users'' data. Delete them by the job''s id.'
  from (
    select job_id, 'step' as source from pgqueue.step
    union all select job_id, 'step_failure' from pgqueue.step_failure
    union all select job_id, 'wait' from pgqueue.wait
    union all select job_id, 'message' from pgqueue.message
    union all select job_id, 'message_key' from pgqueue.message_key
    union all select job_id, 'compensation' from pgqueue.compensation
    union all select parent_id, 'child_outcome' from pgqueue.child_outcome
    union all select parent_id, 'child_count' from pgqueue.child_count
  ) beside
  where not exists (select from pgqueue.job where id = job_id)
    and not exists (select from pgqueue.ended_job where id = job_id)
    and not exists (
      select from pgqueue.compensation c join pgqueue.jobs runner on runner.id = c.runner_id where c.job_id = beside.job_id
    )
$$;
