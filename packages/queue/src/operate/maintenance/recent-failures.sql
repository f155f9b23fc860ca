-- The failing tasks that are still being tried. One that is needed is tried every five minutes.
create or replace function pgqueue.recent_failures(p_tasks jsonb) returns jsonb
language sql stable as $$
  select coalesce(jsonb_object_agg(key, value), '{}') from jsonb_each(p_tasks)
  where (value ->> 'failedAt')::bigint > pgqueue.epoch_ms(now() - interval '15 minutes')
$$;
