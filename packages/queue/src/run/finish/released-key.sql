-- Frees the unique key of a job that is over but still has its owner, so that a new job can take it
-- at once. The old key stays readable for retry_jobs and job_by_key. One that is already free stays as it is.
create or replace function pgqueue.released_key(p_id bigint, p_dedupe_key text) returns text
language sql immutable as $$
  select case
    when starts_with(p_dedupe_key, 'c') then p_dedupe_key
    else pgqueue.released_prefix(p_dedupe_key) || p_id::text || p_dedupe_key
  end
$$;
