-- What keeps a lock to one holder, and frees it in the end; see check.sql.

create or replace function pgqueue.broken_first_request_holds_lock()
returns table (job_id bigint, detail text, advice text)
language sql stable as $$
  select null::bigint,
    format('The request with token %s %s.', token, case when holds then 'holds its lock out of turn' else 'is first, and does not hold its lock' end),
    'Restart the processes that hold or wait for that lock.'
  from (select token, holds, token = min(token) over (partition by key) as is_first from pgqueue.lock_request) placed
  where holds <> is_first
$$;

create or replace function pgqueue.broken_lock_request_has_lease()
returns table (job_id bigint, detail text, advice text)
language sql stable as $$
  select null::bigint, format('Process %s holds or waits for a lock, and has no lease.', process_id),
    'Start or stop any process, which frees the locks of those that have gone.'
  from (select process_id from pgqueue.lock_request except select id from pgqueue.process) gone
$$;
