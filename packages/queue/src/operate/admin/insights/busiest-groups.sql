-- The groups with the most ready jobs in a queue, and those that have waited longest, as BusiestGroups.
-- A small backlog is read whole. A large one is estimated from a sample of the table's pages. A sample
-- misses small groups, so each group's first job is then looked up too, for as long as there is time.
create or replace function pgqueue.busiest_groups(p_queue text) returns json
language plpgsql stable :pinned_plans as $$
declare
  c_cap constant integer := 10000;
  -- Telling the first job on an ordering key from the rest costs a look-up, so fewer of those are read.
  c_most_lines constant integer := 2000;
  v_now timestamptz := statement_timestamp();
  v_percent real := 100;
  v_groups text[];
  v_times timestamptz[];
  v_deadline timestamptz := clock_timestamp() + interval '90 ms';
  -- The ready jobs that keep their gate until a claim, which are in no lane yet.
  v_gated_groups text[];
  v_gated_times timestamptz[];
  v_has_many_lines boolean;
  v_has_all_gated boolean;
begin
  select
    array_agg(group_key) filter (where run_at <= v_now), array_agg(run_at) filter (where run_at <= v_now),
    count(*) filter (where is_in_line) = c_most_lines
  into v_gated_groups, v_gated_times, v_has_many_lines
  from (
    select due.*, false as is_in_line from unnest(array['timer', 'suspect']) g (gate)
    cross join lateral (
      select group_key, run_at from pgqueue.job
      where queue = p_queue and gate = g.gate and run_at <= v_now and process_id is null
      order by run_at limit c_cap
    ) due
    union all
    select group_key, run_at, true from pgqueue.line_fronts(p_queue, v_now, c_most_lines)
  ) gated;
  v_has_all_gated := not v_has_many_lines and coalesce(cardinality(v_gated_groups), 0) < c_cap;

  select array_agg(group_key), array_agg(run_at) into v_groups, v_times
  from pgqueue.scan_lanes(p_queue, '{ready}', null, null, c_cap);

  if cardinality(v_groups) >= c_cap or not v_has_all_gated then
    v_percent := pgqueue.sample_percent('pgqueue.job', case when v_has_many_lines then 200 else 1000 end);
    select array_agg(group_key), array_agg(run_at) into v_groups, v_times
    from pgqueue.job j tablesample system (v_percent) repeatable (0)
    where queue = p_queue and run_at <= v_now and process_id is null and case
      when gate is null then true
      when v_has_all_gated then false
      when gate = 'order' then pgqueue.state_of(j) = 'ready'
      else gate in ('timer', 'suspect')
    end;
  end if;

  return (
    with fronts as materialized (
      select * from pgqueue.group_fronts(p_queue, v_deadline) where v_percent < 100
    ), ranked as (
      select name, sum(jobs) as total, min(since) as since,
        row_number() over (order by sum(jobs) desc, name) as by_size,
        row_number() over (order by min(since), name) as by_age
      from (
        select name, since, 100 / v_percent::float8 as jobs from unnest(v_groups, v_times) job (name, since)
        union all
        -- If these were too many to read whole, the sample counts them.
        select name, since, v_has_all_gated::integer from unnest(v_gated_groups, v_gated_times) job (name, since)
        union all
        select name, since, 0 from fronts
      ) seen
      where name > ''
      group by name
    )
    select json_build_object(
      'isSampled', v_percent < 100,
      'hasEveryLag', v_percent = 100 or v_has_all_gated and not exists (select from fronts where name is null),
      'groups', array(
        select json_build_object(
          'group', name, 'lagMs', greatest(0, pgqueue.epoch_ms(v_now) - pgqueue.epoch_ms(since)),
          'ready', case when total > 0 then round(total) else (
            select count(*) + cardinality(array_positions(coalesce(v_gated_groups, '{}'), name))
            from pgqueue.scan_lanes(p_queue, '{ready}', name, null, 1000)
          ) end,
          'paused', exists (select from pgqueue.policy where queue = p_queue and group_key = name and paused_until > v_now),
          'stamp', pgqueue.policy_stamp(p_queue, name)
        )
        from ranked
        where by_size <= 10 or by_age <= 5
        order by by_size
      )
    )
  );
end $$;

-- When the first ready job of each of a queue's groups was due. Each step jumps to the next group in the
-- index. If `p_deadline` passes before the last, it ends with a row of nulls.
create or replace function pgqueue.group_fronts(p_queue text, p_deadline timestamptz)
returns table (name text, since timestamptz)
language plpgsql stable as $$
declare
  c_hash constant bigint := pgqueue.hash_of(p_queue);
  v_priority integer;
begin
  for v_priority in select priority from pgqueue.lane_fronts(p_queue) group by priority loop
    name := '';
    loop
      select group_key, run_at into name, since from pgqueue.job
      where queue_hash = c_hash and priority = v_priority and group_key > name and group_key > ''
        and gate is null and process_id is null
      order by group_key, run_at limit 1;
      exit when not found;
      return next;
      if clock_timestamp() > p_deadline then
        return query select null, null::timestamptz;
        return;
      end if;
    end loop;
  end loop;
end $$;
