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
