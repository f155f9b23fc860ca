-- What holds for every job and for the rows stored beside it; see check.sql.

create or replace function pgqueue.broken_job_is_stored_once()
returns table (job_id bigint, detail text, advice text)
language sql stable as $$
  select id, format('It is stored as %s.', string_agg(state, ' and as ' order by state)),
    'Two jobs may have got one id. Compare their rows in the view "jobs", enqueue again what must still run, and delete the row in "ended_job".'
  from (select id, 'live' as state from pgqueue.job union all select id, state from pgqueue.ended_job) stored
  group by id
  having count(*) > 1
$$;

create or replace function pgqueue.broken_next_id_is_unused()
returns table (job_id bigint, detail text, advice text)
language sql stable as $$
  select newest.id, format('The sequence of ids is only at %s.', pgqueue.last_job_id()),
    'The rows were copied without their sequence. Restart the app, or use setval to move "job_id" past this job.'
  from greatest((select max(id) from pgqueue.job), (select max(id) from pgqueue.ended_job)) newest (id)
  where has_sequence_privilege('pgqueue.job_id', 'usage, select') and newest.id > pgqueue.last_job_id()
$$;

create or replace function pgqueue.broken_archived_job_expires()
returns table (job_id bigint, detail text, advice text)
language sql stable as $$
  select id, 'No row of "archive_batch" lists it, so it is never pruned.',
    'It only takes up space. Remove it with "npx pg-queue delete".'
  from (select id from pgqueue.archived_job except select unnest(job_ids) from pgqueue.archive_batch) unlisted
$$;

create or replace function pgqueue.broken_job_data_has_job()
returns table (job_id bigint, detail text, advice text)
language sql stable as $$
  select distinct job_id, format('The job is gone, but has rows in "%s".', source),
    'They only take up space, but may hold users'' data. Delete them by their job_id.'
  from (
    select job_id, 'job_tag' as source from pgqueue.job_tag
    union all select job_id, 'job_log' from pgqueue.job_log
    union all select job_id, 'replaced_payload' from pgqueue.replaced_payload
  ) beside
  where not exists (select from pgqueue.job where id = job_id)
    and not exists (select from pgqueue.ended_job where id = job_id)
$$;
