-- A queue's pause, and its handler's limits with those set at run time over them, as one row or none.
-- It is written so that the planner folds it into its caller.
create or replace function pgqueue.queue_limits(p_queue text)
returns table (paused_until timestamptz, limits jsonb)
language sql stable as $$
  select paused_until, jsonb_strip_nulls(coalesce(declared -> 'limits', '{}') || overrides)
  from pgqueue.policy where queue = p_queue and group_key = ''
$$;
