-- The first decorators' schedules that no live process declares, as a JSON array of RestingSchedule.
create or replace function pgqueue.list_resting_schedules() returns json
language plpgsql stable :pinned_plans as $$
begin
  return to_json(array(
    select json_build_object(
      'name', name, 'queue', queue, 'cron', cron, 'timeZone', time_zone, 'lastRunAt', pgqueue.epoch_ms(last_tick)
    )
    from pgqueue.schedule
    where declaration is not null
      and name not in (select name from pgqueue.leased_declaration where kind = 'schedule')
    order by name limit 1000
  ));
end $$;
