-- Enqueues a schedule's job as if it had a tick now, and leaves its ticks as they are. Returns the
-- reply of enqueue_many, or null if there is no such schedule.
create or replace function pgqueue.run_schedule(p_name text) returns json
language plpgsql :pinned_plans as $$
declare
  -- While a caller's transaction holds the job's key, this lock makes fire_schedules pass the schedule
  -- by, instead of waiting for the key with all the others.
  v_schedule pgqueue.schedule := pgqueue.lock_schedule(p_name);
  v_tick text := to_char(clock_timestamp() at time zone 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.MS"Z"');
begin
  if v_schedule.name is null then
    return null;
  end if;
  return pgqueue.enqueue_many(
    null, json_build_array(v_schedule.payload),
    jsonb_build_array(pgqueue.tick_options(p_name, v_schedule.queue, v_schedule.options, v_tick)), ''
  );
end $$;
