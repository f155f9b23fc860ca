-- Public: every job, waiting, running or ended.
create or replace view pgqueue.jobs as
select
  id, queue,
  -- A function would read the table with the caller's rights, and a role may have only this view.
  pgqueue.state_in_line(job, (
    select line_place from pgqueue.job front where front.line = job.line order by line_place limit 1
  )) as state,
  payload, priority::integer,
  nullif(group_key, '') as "group", attempt,
  coalesce(max_attempts, handler_max_attempts) as max_attempts,
  created_at, case when gate = 'wait' then started_at else run_at end as run_at, started_at, null::timestamptz as ended_at,
  pgqueue.result_of(completion) as result, coalesce(errors, '[]') as errors, progress, coalesce(meta, '{}') as meta,
  ordering_key, flow_id,
  case when compensates_id is null then pgqueue.unique_key_of(coalesce(dedupe_key, former_key), meta) end as key,
  coalesce(tags, '{}') as tags, parent_id, compensates_id, kind
from pgqueue.job
union all
select
  id, queue, state, payload, priority::integer,
  nullif(group_key, ''), attempt,
  coalesce(max_attempts, handler_max_attempts),
  created_at, run_at, started_at, ended_at,
  result, coalesce(errors, '[]'), progress, coalesce(meta, '{}'),
  ordering_key, flow_id,
  case when compensates_id is null then pgqueue.unique_key_of(dedupe_key, meta) end,
  coalesce(tags, '{}'), parent_id, compensates_id, kind
from pgqueue.ended_job;
