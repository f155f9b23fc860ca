-- The groups with the most ready jobs in a queue, and those that have waited longest, as BusiestGroups.
-- A small backlog is read whole. A large one is estimated from a sample of the table's pages.
create or replace function pgqueue.busiest_groups(p_queue text) returns json
language plpgsql stable :pinned_plans as $$
declare
  c_cap constant integer := 10000;
  v_now timestamptz := statement_timestamp();
  v_percent real := 100;
  v_groups text[];
  v_times timestamptz[];
begin
  select array_agg(group_key), array_agg(run_at) into v_groups, v_times
  from (
    select group_key, run_at from pgqueue.scan_lanes(p_queue, '{ready}', null, null, c_cap)
    union all
    select due.* from unnest(array['timer', 'suspect']) g (gate)
    cross join lateral (
      select group_key, run_at from pgqueue.job
      where queue = p_queue and gate = g.gate and run_at <= v_now and process_id is null
      order by run_at limit c_cap
    ) due
  ) ready;

  if cardinality(v_groups) >= c_cap then
    v_percent := pgqueue.sample_percent('pgqueue.job');
    select array_agg(group_key), array_agg(run_at) into v_groups, v_times
    from pgqueue.job tablesample system (v_percent) repeatable (0)
    where queue = p_queue and run_at <= v_now and process_id is null
      and (gate is null or gate in ('timer', 'suspect'));
  end if;

  return json_build_object('isSampled', v_percent < 100, 'groups', array(
    select json_build_object(
      'group', name, 'ready', round(total * 100 / v_percent),
      'lagMs', greatest(0, pgqueue.epoch_ms(v_now) - pgqueue.epoch_ms(since))
    )
    from (
      select name, count(*) as total, min(run_at) as since,
        row_number() over (order by count(*) desc, name) as by_size,
        row_number() over (order by min(run_at), name) as by_age
      from unnest(v_groups, v_times) job (name, run_at)
      where name > ''
      group by name
    ) ranked
    where by_size <= 10 or by_age <= 5
    order by by_size
  ));
end $$;
