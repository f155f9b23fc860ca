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
      select name, queue, cron, time_zone, missed, payload, options, false as declared, start_at, end_at, max_runs
      from pgqueue.schedule
      where declaration is null and name not in (select name from live)
      union all
      select
        name, definition ->> 'queue', definition ->> 'cron', definition ->> 'timeZone',
        definition ->> 'missed', (definition ->> 'payloadJson')::json, definition -> 'options', true,
        (definition ->> 'startAt')::timestamptz, (definition ->> 'endAt')::timestamptz, (definition -> 'limit')::integer
      from live
    )
    select json_build_object('now', pgqueue.epoch_ms(clock_timestamp()), 'schedules', array(
      select json_build_object(
        'name', f.name, 'queue', f.queue, 'cron', f.cron, 'timeZone', f.time_zone, 'missed', f.missed,
        'payload', f.payload, 'kind', f.options -> 'kind', 'group', f.options -> 'group_key', 'declared', f.declared,
        'overlap', case when f.options ? 'dedupe_key' then 'skip' else 'allow' end,
        'paused', s.due_at is not distinct from 'infinity',
        'startAt', pgqueue.epoch_ms(f.start_at), 'endAt', pgqueue.epoch_ms(f.end_at), 'limit', f.max_runs,
        'runsLeft', f.max_runs - least(coalesce(s.runs, 0), f.max_runs),
        'ended', s.name is not null and s.due_at is null,
        'lastRunAt', pgqueue.epoch_ms(s.last_tick), 'stamp', pgqueue.schedule_stamp(s),
        -- store_schedule dates a row a millisecond ahead; anything later is a tick, or its `start_at`.
        'nextRunAt', case
          when (s.cron, s.time_zone) = (f.cron, f.time_zone) and s.due_at > clock_timestamp() + interval '1 ms'
            and s.due_at < 'infinity' and s.due_at is distinct from s.start_at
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

-- Pauses or resumes a schedule. Returns whether that changed anything, or null if there is none.
-- With a `p_stamp` that it no longer has, this and run_schedule do nothing and return "changed".
-- A paused one is due at infinity. A resumed one starts from now, so the ticks of its pause get no jobs.
create or replace function pgqueue.pause_schedule(p_name text, p_paused boolean, p_stamp text default null) returns json
language plpgsql :pinned_plans as $$
declare
  v_schedule pgqueue.schedule := pgqueue.lock_schedule(p_name);
begin
  if v_schedule.name is null then
    return null;
  elsif p_stamp <> pgqueue.schedule_stamp(v_schedule) then
    return '"changed"';
  end if;
  update pgqueue.schedule set due_at = case
    when p_paused then 'infinity'
    else greatest(date_trunc('milliseconds', clock_timestamp()), last_tick) + interval '1 ms'
  end
  where name = p_name and isfinite(due_at) = p_paused;
  if not found then
    return 'false';
  end if;
  perform pg_notify('pgqueue:schedule', '');
  return 'true';
end $$;

-- Enqueues a schedule's job as if it had a tick now, and leaves its ticks as they are. Returns the
-- reply of enqueue_many, or null if there is no such schedule.
create or replace function pgqueue.run_schedule(p_name text, p_stamp text default null) returns json
language plpgsql :pinned_plans as $$
declare
  -- While a caller's transaction holds the job's key, this lock makes fire_schedules pass the schedule
  -- by, instead of waiting for the key with all the others.
  v_schedule pgqueue.schedule := pgqueue.lock_schedule(p_name);
  v_tick text := to_char(clock_timestamp() at time zone 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.MS"Z"');
begin
  if v_schedule.name is null then
    return null;
  elsif p_stamp <> pgqueue.schedule_stamp(v_schedule) then
    return '"changed"';
  end if;
  update pgqueue.schedule set runs_by_hand = runs_by_hand + 1 where name = p_name;
  return pgqueue.enqueue_many(
    null, json_build_array(v_schedule.payload),
    jsonb_build_array(pgqueue.tick_options(p_name, v_schedule.queue, v_schedule.options, v_tick)), ''
  );
end $$;

-- Locks a schedule's row against firing, and returns it. Its name is null if there is none. A decorator's
-- schedule is stored first if no process has run sync_schedules for it yet. That function is not called
-- here, because a caller's transaction would keep its lock, and no process could start meanwhile.
create or replace function pgqueue.lock_schedule(p_name text) returns pgqueue.schedule
language plpgsql as $$
declare
  v_schedule pgqueue.schedule;
begin
  perform pgqueue.store_schedule(name, definition, true)
  from pgqueue.schedule_changes() where name = p_name and action = 'store';
  select * into v_schedule from pgqueue.schedule where name = p_name for update;
  return v_schedule;
end $$;

-- A short text that changes with all that decides what an action on a schedule would do. Its ticks leave it
-- as it is: a schedule that ticks each second could otherwise never be paused by it.
create or replace function pgqueue.schedule_stamp(p_row pgqueue.schedule) returns text
language sql stable as $$
  select to_hex(hashtext(row(
    p_row.queue, p_row.cron, p_row.time_zone, p_row.payload, p_row.options, p_row.due_at = 'infinity', p_row.runs_by_hand,
    pgqueue.epoch_ms(p_row.start_at), pgqueue.epoch_ms(p_row.end_at), p_row.max_runs
  )::text))
$$;
