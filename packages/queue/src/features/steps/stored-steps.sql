-- What is stored under each of a job's step names, as a StoredStep. It is a single select that returns
-- a table, because the planner inlines such a function into its caller.
create or replace function pgqueue.stored_steps(p_id bigint) returns table (name text, stored json)
language sql stable as $$
  select name, json_build_object(
    'kind', coalesce(kind, case when wake_at is null then 'step' else 'sleep' end),
    'json', result::text,
    'sleepMs', ceil(1000 * extract(epoch from wake_at - clock_timestamp())),
    'endedAt', date_part('epoch', coalesce(wake_at, saved_at)),
    'message', message_name
  )
  from pgqueue.step where job_id = p_id
  union all
  select name, json_build_object('kind', 'receive', 'json', null, 'sleepMs', null, 'isOpen', true)
  from pgqueue.wait where job_id = p_id and message_names is not null
  union all
  select name, json_build_object(
    'kind', 'step', 'json', error::text, 'failures', attempts,
    'sleepMs', ceil(1000 * extract(epoch from retry_at - clock_timestamp()))
  )
  from pgqueue.step_failure f
  -- `offset 0` keeps this a look-up by key for each failure.
  where job_id = p_id and not exists (select from pgqueue.step where job_id = p_id and name = f.name offset 0)
$$;
