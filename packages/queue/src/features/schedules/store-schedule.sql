-- Creates or replaces a schedule from a StoredSchedule. A new one, or one with new times, starts from
-- now. Otherwise it keeps its `due_at`, so storing it again at each boot loses no tick.
create or replace function pgqueue.store_schedule(p_name text, p_schedule jsonb, p_declared boolean)
returns void
language plpgsql as $$
declare
  -- Whole milliseconds, because processes compare it with what they read.
  v_now timestamptz := date_trunc('milliseconds', clock_timestamp()) + interval '1 ms';
begin
  insert into pgqueue.schedule as s (
    name, due_at, cron, time_zone, missed, queue, payload, options, declaration
  ) values (
    p_name, v_now, p_schedule ->> 'cron', p_schedule ->> 'timeZone', p_schedule ->> 'missed',
    p_schedule ->> 'queue', (p_schedule ->> 'payloadJson')::json, p_schedule -> 'options',
    case when p_declared then p_schedule end
  )
  on conflict (name) do update set
    due_at = case
      -- It is paused, and stays so.
      when s.due_at = 'infinity' then s.due_at
      when (s.cron, s.time_zone) = (excluded.cron, excluded.time_zone) then s.due_at
      -- A tick that is just about to be fired may be one of the new times too.
      when s.due_at between v_now - interval '1 s' and v_now then s.due_at
      else greatest(v_now, s.last_tick + interval '1 ms')
    end,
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
