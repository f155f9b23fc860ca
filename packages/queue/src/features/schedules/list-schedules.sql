-- The schedules in force, by name, as {now, schedules}. Decorators' schedules are read from the
-- declarations, so the list is right even before a process has run sync_schedules.
create or replace function pgqueue.list_schedules(p_queue text, p_after text, p_limit integer)
returns json
language plpgsql stable :pinned_plans as $$
begin
  return (
    with live as (
      select name, definition from pgqueue.leased_declaration where kind = 'schedule'
    ), in_force as (
      select name, queue, cron, time_zone, missed, payload, options, false as declared
      from pgqueue.schedule
      where declaration is null and name not in (select name from live)
      union all
      select
        name, definition ->> 'queue', definition ->> 'cron', definition ->> 'timeZone',
        definition ->> 'missed', (definition ->> 'payloadJson')::json, definition -> 'options', true
      from live
    )
    select json_build_object('now', pgqueue.epoch_ms(clock_timestamp()), 'schedules', array(
      select json_build_object(
        'name', f.name, 'queue', f.queue, 'cron', f.cron, 'timeZone', f.time_zone, 'missed', f.missed,
        'payload', f.payload, 'group', f.options -> 'group_key', 'declared', f.declared,
        'overlap', case when f.options ? 'dedupe_key' then 'skip' else 'allow' end,
        'paused', s.due_at is not distinct from 'infinity',
        'lastRunAt', pgqueue.epoch_ms(s.last_tick),
        -- store_schedule dates a row a millisecond ahead; anything later is a tick.
        'nextRunAt', case
          when (s.cron, s.time_zone) = (f.cron, f.time_zone) and s.due_at > clock_timestamp() + interval '1 ms'
            and s.due_at < 'infinity'
          then pgqueue.epoch_ms(s.due_at)
        end
      )
      from (
        select * from in_force
        where name > coalesce(p_after, '') and (p_queue is null or queue = p_queue)
        order by name
        limit p_limit
      ) f
      left join pgqueue.schedule s on s.name = f.name
      order by f.name
    ))
  );
end $$;
