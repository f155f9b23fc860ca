-- The processes that hold a lease, oldest first, as a JSON array of LiveProcess.
create or replace function pgqueue.list_processes() returns json
language plpgsql stable :pinned_plans as $$
begin
  return to_json(array(
    select json_build_object(
      'id', p.id, 'host', p.details -> 'host', 'pid', p.details -> 'pid', 'listener', p.listener,
      'startedAt', pgqueue.epoch_ms(p.started_at), 'leaseMs', p.lease_ms,
      'silentMs', greatest(0, pgqueue.epoch_ms(now()) - pgqueue.epoch_ms(p.renewed_at)),
      'queues', array(
        select name from pgqueue.declaration
        where id = any (p.declaration_ids) and kind = 'handler' order by name
      ),
      'running', (select count(*) from pgqueue.owned_jobs(p.id))
    )
    from pgqueue.process p
    where pgqueue.holds_lease(p)
    order by p.started_at, p.id
  ));
end $$;

-- The jobs that a process is running. `offset 0` keeps this a look-up by id for each claim.
create or replace function pgqueue.owned_jobs(p_process integer) returns setof pgqueue.job
language sql stable as $$
  select owned.* from pgqueue.claim c, lateral (
    select * from pgqueue.job j where j.id = any (c.job_ids) and j.process_id = c.process_id and j.ticket = c.ticket
    offset 0
  ) owned
  where c.process_id = p_process
$$;

-- The first decorators' schedules that no live process declares, as a JSON array of RestingSchedule.
create or replace function pgqueue.list_resting_schedules() returns json
language plpgsql stable :pinned_plans as $$
begin
  return to_json(array(
    select json_build_object(
      'name', name, 'queue', queue, 'cron', cron, 'timeZone', time_zone, 'lastRunAt', pgqueue.epoch_ms(last_tick),
      'paused', due_at is not distinct from 'infinity', 'stamp', pgqueue.schedule_stamp(s)
    )
    from pgqueue.schedule s
    where declaration is not null
      and name not in (select name from pgqueue.leased_declaration where kind = 'schedule')
    order by name limit 1000
  ));
end $$;
