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
        'dueAt', pgqueue.epoch_ms(due_at), 'cron', cron, 'timeZone', time_zone, 'missed', missed,
        'endedAt', pgqueue.epoch_ms(ended_at)
      )
      from pgqueue.schedule, lateral (select case when end_at <= v_now then end_at end) past (ended_at)
      where due_at <= v_now and undeclared_at is null
        and jsonb_build_array(cron, time_zone) not in (select jsonb_array_elements(p_unreadable))
      group by due_at, cron, time_zone, missed, ended_at
      -- Newest first, so that a long catch-up does not make the punctual ones late. A plan with no end
      -- fits the schedules that have ended too, so it comes after theirs.
      order by due_at desc, cron desc, time_zone desc, missed desc, ended_at nulls last
      limit 250
    ),
    'nextInMs', pgqueue.ms_until((
      select due_at from pgqueue.schedule where due_at > v_now and due_at < 'infinity' and undeclared_at is null
      order by due_at limit 1
    ))
  );
end $$;

-- Carries out plans, each a timing from due_schedules with its `ticks` and the `next` one. A schedule
-- moves on only from the `dueAt` that the plan was made for, in the transaction that enqueues its
-- jobs. So each tick gives one job, however many processes try and whichever of them die.
-- It stops at about 2000 jobs, and returns how many schedules it moved on.
create or replace function pgqueue.fire_schedules(p_plans jsonb) returns integer
language plpgsql :pinned_plans as $$
declare
  v_plan record;
  v_room integer := 2000;
  v_count integer;
  v_moved integer := 0;
  v_payloads json;
  v_options jsonb;
  v_reply json;
begin
  for v_plan in
    select p.*, pgqueue.from_micros(p."dueAt" * 1000) as due_at, greatest(1, cardinality(p.ticks)) as weight
    from jsonb_to_recordset(p_plans)
      p ("dueAt" bigint, cron text, "timeZone" text, missed text, "endedAt" bigint, ticks text[], next timestamptz)
  loop
    with chosen as materialized (
      select name, (array(
        select tick from unnest(v_plan.ticks) tick where tick::timestamptz <@ tstzrange(start_at, end_at, '[]')
      ))[:coalesce(max_runs - runs, v_plan.weight)] as ticks,
      max_runs is not null and not options ? 'dedupe_key' as is_counted
      from pgqueue.schedule
      where due_at >= v_plan.due_at and due_at < v_plan.due_at + interval '1 ms'
        and cron = v_plan.cron and time_zone = v_plan."timeZone" and missed = v_plan.missed
        and undeclared_at is null and (v_plan."endedAt" is null or pgqueue.epoch_ms(end_at) = v_plan."endedAt")
      limit greatest(1, v_room / v_plan.weight)
      for update skip locked
    ), moved as (
      update pgqueue.schedule s set
        due_at = case
          when (v_plan.next > end_at or runs + new_runs >= max_runs) is not true then greatest(v_plan.next, start_at)
        end,
        last_tick = case
          when options ? 'dedupe_key' then last_tick
          else coalesce(ticks[cardinality(ticks)]::timestamptz, last_tick)
        end,
        runs = runs + new_runs
      from chosen, lateral (select case when is_counted then cardinality(ticks) else 0 end) counted (new_runs)
      where s.name = chosen.name
      returning s.name, queue, payload, options, ticks
    )
    select
      (select count(*) from moved),
      json_agg(payload),
      jsonb_agg(pgqueue.tick_options(name, queue, options, tick))
    into v_count, v_payloads, v_options
    from moved, unnest(ticks) tick;

    if v_payloads is not null then
      v_reply := pgqueue.enqueue_many(null, v_payloads, v_options, '');
    end if;
    -- A schedule that skips overlapping ticks has a unique key. Only now is it known which tick got a job.
    if v_options @? '$[*].dedupe_key' then
      update pgqueue.schedule set
        last_tick = (job.given #>> '{meta,tick}')::timestamptz, runs = runs + (max_runs is not null)::integer
      from jsonb_array_elements(v_options) with ordinality job (given, position)
      where name = job.given #>> '{meta,schedule}' and job.given ? 'dedupe_key'
        and job.position not in (select json_array_elements_text(v_reply -> 'duplicates')::bigint);
    end if;
    v_moved := v_moved + v_count;
    v_room := v_room - v_count * v_plan.weight;
    exit when v_room <= 0;
  end loop;
  return v_moved;
end $$;

-- The options of the job that a schedule enqueues for a tick.
create or replace function pgqueue.tick_options(p_name text, p_queue text, p_options jsonb, p_tick text)
returns jsonb
language sql stable as $$
  select p_options || jsonb_build_object(
    'queue', p_queue,
    'meta', coalesce(p_options -> 'meta', '{}') || jsonb_build_object('schedule', p_name, 'tick', p_tick)
  )
$$;
