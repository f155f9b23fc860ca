-- Counts a queue's running jobs afresh. In between, claims add their jobs and hints take them off.
--
-- A job that was claimed before there was a limit leaves no hint when it stops, so while there is
-- one, or a claim that missed the limit may still commit, the next count follows within a second.
create or replace function pgqueue.recount_running(inout state pgqueue.queue_state, p_counts_groups boolean)
language plpgsql as $$
declare
  c_started_at constant timestamptz := clock_timestamp();
  v_is_settled boolean := state.running_total is not null and (state.running is not null) = p_counts_groups;
  v_counts record;
begin
  -- One statement has one snapshot, so each job is either running or in a deleted hint.
  with forgotten as (
    delete from pgqueue.lane_hint where queue = state.queue and stopped is not null
  )
  select
    coalesce(sum(jobs), 0) as total,
    coalesce(jsonb_object_agg(group_key, jobs) filter (where group_key <> ''), '{}') as by_group,
    bool_and(are_counted) is not false as are_counted
  into v_counts
  from (
    select group_key, count(*) as jobs, bool_and(counted is true) as are_counted
    from pgqueue.running_jobs(state.queue)
    group by group_key
  ) counts;

  state.running_total := v_counts.total;
  state.running := case when p_counts_groups then v_counts.by_group end;
  state.started := null;
  state.recount_at := c_started_at + case when v_is_settled and v_counts.are_counted
    then greatest(interval '1 min', 200 * (clock_timestamp() - c_started_at))
    else interval '1 s'
  end;
  state := pgqueue.open_full_lanes(state, null);
end $$;

-- Brings the groups' running counts up to date: it adds the jobs in `state.started`, and takes off
-- one for each of `p_stopped`. Rebuilding the counts is slow, so starts wait until someone reads them.
create or replace function pgqueue.update_running(inout state pgqueue.queue_state, p_stopped text[])
language plpgsql as $$
begin
  if state.running is not null and (state.started is not null or p_stopped is not null) then
    -- The counts are stored as strings, which are cheaper to write and read than jsonb's numbers.
    select coalesce(jsonb_object(array_agg(name), array_agg(jobs::text)), '{}') into state.running
    from (
      select name, sum(change) as jobs
      from (
        select key, value::integer from jsonb_each_text(state.running)
        union all select unnest(state.started), 1
        union all select unnest(p_stopped), -1
      ) j (name, change)
      where name <> ''
      group by name
      having sum(change) <> 0
    ) counts;
  end if;
  state.started := null;
end $$;

-- Gives a turn to the lanes that waited at their concurrency limit: those of `p_groups`, or with null all.
create or replace function pgqueue.open_full_lanes(inout state pgqueue.queue_state, p_groups text[])
language plpgsql as $$
declare
  c_full constant jsonb := state.full_lanes;
  v_groups text[];
  v_priorities smallint[];
begin
  if c_full = '{}' then
    return;
  end if;
  select array_agg(name), array_agg(priority::smallint) into v_groups, v_priorities
  from (
    select distinct name from unnest(coalesce(p_groups, array(select jsonb_object_keys(c_full)))) name
  ) given, jsonb_object_keys(c_full -> name) priority;

  state.full_lanes := c_full - coalesce(v_groups, '{}');
  state := pgqueue.open_lanes(state, v_groups, v_priorities);
end $$;
