-- Applies schedule_changes. Its lock keeps processes from registering or retiring meanwhile, so it
-- never stores declarations that are out of date.
create or replace function pgqueue.sync_schedules() returns void
language plpgsql :pinned_plans as $$
declare
  v_change record;
begin
  perform pg_advisory_xact_lock(hashtext('pgqueue:declarations'), 0);
  for v_change in select * from pgqueue.schedule_changes() loop
    case v_change.action
      when 'store' then
        perform pgqueue.store_schedule(v_change.name, v_change.definition, true);
      when 'end' then
        delete from pgqueue.schedule where name = v_change.name and declaration is not null;
      when 'rest' then
        update pgqueue.schedule set undeclared_at = now()
        where name = v_change.name and declaration is not null;
    end case;
  end loop;
end $$;

-- Stores a schedule made at run time, or removes it if `p_schedule` is null. Returns whether that
-- changed anything, or null if the name belongs to a decorator.
create or replace function pgqueue.set_schedule(p_name text, p_schedule jsonb) returns json
language plpgsql :pinned_plans as $$
begin
  if exists (select from pgqueue.leased_declaration where kind = 'schedule' and name = p_name) then
    return null;
  elsif p_schedule is null then
    delete from pgqueue.schedule where name = p_name;
    return to_json(found);
  end if;
  perform pgqueue.store_schedule(p_name, p_schedule, false);
  return 'true';
end $$;

-- Creates or replaces a schedule from a StoredSchedule. A new one, or one with new times, starts from
-- now. Otherwise it keeps its `due_at` and `runs`, so storing it again at each boot loses no tick and adds none.
create or replace function pgqueue.store_schedule(p_name text, p_schedule jsonb, p_declared boolean)
returns void
language plpgsql as $$
declare
  -- Whole milliseconds, because processes compare it with what they read.
  v_now timestamptz := date_trunc('milliseconds', clock_timestamp()) + interval '1 ms';
  c_start_at constant timestamptz := p_schedule ->> 'startAt';
  -- Whoever says "start now" means that tick too, although it has passed by the time it arrives.
  c_from constant timestamptz := case when c_start_at between v_now - interval '10 s' and v_now then c_start_at else v_now end;
begin
  insert into pgqueue.schedule as s (
    name, due_at, cron, time_zone, missed, queue, payload, options, declaration, start_at, end_at, max_runs
  ) values (
    p_name, c_from, p_schedule ->> 'cron', p_schedule ->> 'timeZone', p_schedule ->> 'missed',
    p_schedule ->> 'queue', (p_schedule ->> 'payloadJson')::json, p_schedule -> 'options',
    case when p_declared then p_schedule end,
    c_start_at, (p_schedule ->> 'endAt')::timestamptz, (p_schedule -> 'limit')::integer
  )
  on conflict (name) do update set
    due_at = case
      -- It is paused, and stays so.
      when s.due_at = 'infinity' then s.due_at
      when (s.cron, s.time_zone, s.start_at) is not distinct from (excluded.cron, excluded.time_zone, c_start_at)
        then coalesce(s.due_at, greatest(v_now, s.last_tick + interval '1 ms'))
      -- A tick that is just about to be fired may be one of the new times too.
      when s.due_at between v_now - interval '1 s' and v_now then s.due_at
      else greatest(c_from, s.last_tick + interval '1 ms')
    end,
    runs = case
      when (s.cron, s.time_zone, s.start_at) is not distinct from (excluded.cron, excluded.time_zone, c_start_at)
        and excluded.max_runs is not null then s.runs
      else 0
    end,
    start_at = excluded.start_at,
    end_at = excluded.end_at,
    max_runs = excluded.max_runs,
    cron = excluded.cron,
    time_zone = excluded.time_zone,
    missed = excluded.missed,
    queue = excluded.queue,
    payload = excluded.payload,
    options = excluded.options,
    declaration = excluded.declaration,
    undeclared_at = null;

  perform pg_notify('pgqueue:schedule', '');
end $$;

-- What it takes to bring the stored schedules into line with those that live processes declare:
--   'store'  it is new, changed or declared again
--   'end'    the handler of its jobs runs without it, so it has left the code; or it is long forgotten
--   'rest'   nothing runs that could declare it, which may be a restart
create or replace function pgqueue.schedule_changes()
returns table (name text, action text, definition jsonb)
language sql stable as $$
  select * from (
    select
      coalesce(live.name, s.name),
      case
        when live.name is not null then
          case when s.declaration is distinct from live.definition or s.undeclared_at is not null then 'store' end
        when s.undeclared_at < now() - interval '30 days'
          or exists (
            select from pgqueue.live_declaration h
            where h.kind = 'handler' and h.name = s.queue and pgqueue.has_kind(h.definition -> 'kinds', s.options ->> 'kind')
          )
          then 'end'
        when s.undeclared_at is null then 'rest'
      end as action,
      live.definition
    from (select * from pgqueue.live_declaration where kind = 'schedule') live
    full join (select * from pgqueue.schedule where declaration is not null) s on s.name = live.name
  ) compared
  where action is not null
$$;
