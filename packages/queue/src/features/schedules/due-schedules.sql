-- The timings of the schedules that are due, but for the [cron, time zone] pairs in `p_unreadable`.
-- Returns {now, due, nextInMs}, or null if sync_schedules must run first. It takes no lock.
create or replace function pgqueue.due_schedules(p_unreadable jsonb) returns json
language plpgsql stable :pinned_plans as $$
declare
  v_now timestamptz := clock_timestamp();
begin
  if exists (select from pgqueue.schedule_changes()) then
    return null;
  end if;
  return json_build_object(
    'now', pgqueue.epoch_ms(v_now),
    'due', array(
      select json_build_object(
        'dueAt', pgqueue.epoch_ms(due_at), 'cron', cron, 'timeZone', time_zone, 'missed', missed
      )
      from pgqueue.schedule
      where due_at <= v_now and undeclared_at is null
        and jsonb_build_array(cron, time_zone) not in (select jsonb_array_elements(p_unreadable))
      group by due_at, cron, time_zone, missed
      -- Newest first, so that a long catch-up does not make the punctual ones late.
      order by due_at desc, cron desc, time_zone desc, missed desc
      limit 250
    ),
    'nextInMs', pgqueue.ms_until((
      select due_at from pgqueue.schedule where due_at > v_now and due_at < 'infinity' and undeclared_at is null
      order by due_at limit 1
    ))
  );
end $$;
