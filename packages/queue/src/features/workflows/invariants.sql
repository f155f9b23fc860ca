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
  select distinct parent_id, format('It counts %s unfinished children, and has %s.', counted.unfinished, coalesce(live.children, 0)),
    'It may go on too early, or wait for ever. Cancel it, and enqueue it again if it must run.'
  from (
    select parent_id, sum(total - completed - dead - cancelled) as unfinished from pgqueue.child_count
    group by parent_id, step = ''
  ) counted
  left join (
    -- A child that is retried by hand keeps its first outcome.
    select parent_id, count(*) as children from pgqueue.job j
    where parent_id is not null
      and not exists (select from pgqueue.child_outcome o where (o.parent_id, o.job_id) = (j.parent_id, j.id))
    group by parent_id
  ) live using (parent_id)
  where counted.unfinished <> coalesce(live.children, 0) and exists (select from pgqueue.step where job_id = parent_id)
$$;

create or replace function pgqueue.broken_undoing_counts_fit()
returns table (job_id bigint, detail text, advice text)
language sql stable as $$
  select distinct parent_id, format('It counts %s children that are being compensated, and has %s.', counted.undoing, coalesce(live.undoing, 0)),
    'It may go on too early, or wait for ever. Cancel it, and enqueue it again if it must run.'
  from (select parent_id, sum(undoing) as undoing from pgqueue.child_count group by parent_id, step = '') counted
  left join (
    select c.parent_id, count(*) as undoing from pgqueue.compensation c join pgqueue.job j on j.id = c.runner_id group by 1
  ) live using (parent_id)
  where counted.undoing <> coalesce(live.undoing, 0) and exists (select from pgqueue.step where job_id = parent_id)
$$;

create or replace function pgqueue.broken_undo_follows_children()
returns table (job_id bigint, detail text, advice text)
language sql stable as $$
  select id, case when gate = 'wait' then 'It waits for the children of the job that it compensates, but they are done.'
    else 'It may compensate a job whose children are still at work.' end,
    'Cancel it, and retry it once they are done.'
  from pgqueue.job j
  where compensates_id is not null and (gate is not distinct from 'wait') <> pgqueue.has_busy_children(compensates_id)
    and not exists (select from pgqueue.job_hint where job_id in (j.id, j.compensates_id))
$$;

create or replace function pgqueue.broken_undone_job_has_no_live_child()
returns table (job_id bigint, detail text, advice text)
language sql stable as $$
  select j.id, 'It may run, although its parent is compensated.', 'Its work would never be undone. Cancel it.'
  from pgqueue.job j join pgqueue.compensation c on c.job_id = j.parent_id
  where not pgqueue.is_cancelled(j) and j.completion is null
$$;

create or replace function pgqueue.broken_message_has_taker()
returns table (job_id bigint, detail text, advice text)
language sql stable as $$
  select distinct job_id, 'It has ended with a message that was sent with orEnqueue, and no other job has got that.',
    'Send the message again. The job''s details show it.'
  from pgqueue.message m
  where or_options is not null and is_left is null
    and not exists (select from pgqueue.job where id = m.job_id)
    and not exists (select from pgqueue.job_hint where job_id = m.job_id)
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
    union all select job_id, 'kept_input' from pgqueue.kept_input
    union all select parent_id, 'child_outcome' from pgqueue.child_outcome
    union all select parent_id, 'child_count' from pgqueue.child_count
  ) beside
  where not exists (select from pgqueue.job where id = job_id)
    and not exists (select from pgqueue.ended_job where id = job_id)
    and not exists (select from pgqueue.job_hint h where h.job_id = beside.job_id)
    and not exists (
      select from pgqueue.compensation c join pgqueue.jobs runner on runner.id = c.runner_id where c.job_id = beside.job_id
    )
$$;

create or replace function pgqueue.broken_journal_has_order()
returns table (job_id bigint, detail text, advice text)
language sql stable as $$
  select distinct job_id, 'An outcome in its journal has no position, or that of another.',
    'A replay may take another way than the first run did. Check its history before you let it go on.'
  from pgqueue.step
  where state in ('done', 'failed') and kind <> 'note' and is_optional is not true
  group by job_id, position having position is null or count(*) > 1
$$;

create or replace function pgqueue.broken_job_knows_its_undo()
returns table (job_id bigint, detail text, advice text)
language sql stable as $$
  select distinct j.id, 'It has a step to undo, but is not marked so.',
    'If it dies or is cancelled, that step will not be compensated. Undo it by hand then.'
  from pgqueue.step s join pgqueue.job j on j.id = s.job_id
  where s.compensation = 'pending' and j.must_compensate is not true
$$;
