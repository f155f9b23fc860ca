-- The options of the job that a schedule enqueues for a tick.
create or replace function pgqueue.tick_options(p_name text, p_queue text, p_options jsonb, p_tick text)
returns jsonb
language sql stable as $$
  select p_options || jsonb_build_object(
    'queue', p_queue,
    'meta', coalesce(p_options -> 'meta', '{}') || jsonb_build_object('schedule', p_name, 'tick', p_tick)
  )
$$;
