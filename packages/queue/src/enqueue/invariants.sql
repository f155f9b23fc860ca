-- What holds for keys; see check.sql.

create or replace function pgqueue.broken_held_key_expires()
returns table (job_id bigint, detail text, advice text)
language sql stable as $$
  select job_id, 'The job has ended, but its unique key stays taken for ever.',
    'Enqueues with that key are taken for duplicates. Delete the job''s row in "key_hold".'
  from pgqueue.key_hold
  where expires_at = 'infinity' and not exists (select from pgqueue.job where id = job_id)
$$;
