-- What holds for flows; see check.sql.

create or replace function pgqueue.broken_blocked_job_has_cause()
returns table (job_id bigint, detail text, advice text)
language sql stable as $$
  select j.id, 'It is blocked, but no job that it waits for is left.',
    'It will never start. Cancel it, and enqueue it again if it must run.'
  from pgqueue.job j
  where j.gate = 'flow'
    and not exists (select from pgqueue.job_hint where job_id = j.id)
    and not exists (
      select from pgqueue.flow_node n, unnest(n.parent_ids) parent (id)
      where n.job_id = j.id and (
        exists (select from pgqueue.job p where p.id = parent.id) or exists (select from pgqueue.dead_job p where p.id = parent.id)
      )
    )
$$;

create or replace function pgqueue.broken_flow_counts_fit()
returns table (job_id bigint, detail text, advice text)
language sql stable as $$
  select *, 'The flow may stop early or never end. Cancel its unfinished jobs, and enqueue again what must run.'
  from (
    select coalesce(f.id, n.flow_id),
      format('Its flow counts %s unfinished jobs, and has %s.', coalesce(f.unfinished::text, 'no'), coalesce(n.unfinished, 0))
    from pgqueue.flow f
    full join (
      select flow_id, count(*) filter (where outcome is null) as unfinished from pgqueue.flow_node group by flow_id
    ) n on n.flow_id = f.id
    where f.unfinished is distinct from n.unfinished
    union all
    select n.job_id, format('It counts %s jobs to wait for, and has %s.', n.waiting_for, parents.unfinished)
    from pgqueue.flow_node n, lateral (
      select count(*) as unfinished from pgqueue.flow_node p
      where p.job_id = any (n.parent_ids) and p.outcome is distinct from 'completed'
    ) parents
    where n.outcome is null and n.waiting_for <> parents.unfinished
    union all
    select n.job_id, 'Its flow counts it as unfinished, but it has ended or is gone.'
    from pgqueue.flow_node n
    where n.outcome is null
      and not exists (select from pgqueue.job where id = n.job_id)
      and not exists (select from pgqueue.dead_job where id = n.job_id)
  ) broken
$$;
