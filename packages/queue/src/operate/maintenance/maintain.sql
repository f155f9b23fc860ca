-- One round of maintenance, in one statement so that an idle process stays quiet. It returns null
-- unless the process is the maintainer. Then it prunes for about 100 ms, from `p_cursors` or without
-- them from the front, and returns the new cursors and what the process needs to plan a vacuum.
-- A task that fails is rolled back alone. Each gives up on a lock soon, so that the others get to run.
create or replace function pgqueue.maintain(p_process integer, p_cursors jsonb) returns json
language plpgsql :index_plans set lock_timeout = '1s' as $$
declare
  v_deadline timestamptz := clock_timestamp() + interval '100 ms';
  v_next_xid bigint := pgqueue.next_xid();
  v_horizon bigint;
  v_target text;
  v_errors text[] := '{}';
  v_pruned record;
  v_cursors jsonb := '{}';
  v_more boolean := false;
begin
  if not pgqueue.elect_maintainer(p_process) then
    return null;
  end if;

  select least(min(xid), v_next_xid) into v_horizon
  from pgqueue.horizon_holders() where kind <> 'logicalSlot';
  update pgqueue.maintainer set marked_xid = v_next_xid, marked_at = clock_timestamp()
  where marked_xid <= v_horizon and marked_at < now() - interval '10 s';
  update pgqueue.maintainer set maintained_at = now() where maintained_at < now() - interval '10 s';

  foreach v_target in array array[
    'receipts', 'deadlines', 'hints', 'pauses', 'subscriptions', 'throttle', 'key_hold', 'line_cursor',
    'rate_bucket', 'flow', 'messages', 'shared_value', 'hit_count', 'dead', 'archive', 'line waits'
  ] loop
    begin
      v_pruned := pgqueue.prune(v_target, p_cursors -> v_target, v_deadline);
      v_cursors := v_cursors || jsonb_build_object(v_target, v_pruned.cursor);
      v_more := v_more or v_pruned.more;
      perform pgqueue.note_task('prune ' || v_target, false, null);
    exception when others then
      v_errors := v_errors || format('%s: %s (SQLSTATE %s)', v_target, sqlerrm, sqlstate);
      perform pgqueue.note_task('prune ' || v_target, true, sqlstate);
      -- Its wait for a lock must not use up the others' time.
      v_deadline := clock_timestamp() + interval '100 ms';
    end;
  end loop;

  return json_build_object(
    'cursors', v_cursors::text,
    'more', v_more,
    'errors', v_errors,
    'nextXid', v_next_xid,
    'horizon', v_horizon,
    'serverVersion', current_setting('server_version_num')::integer,
    'tables', array(
      select json_build_object(
        'name', name,
        -- A large payload is many rows of its table's TOAST table, which is vacuumed with it.
        'live', live + pg_stat_get_live_tuples(toast),
        'dead', dead + pg_stat_get_dead_tuples(toast),
        'inserted', inserted,
        'deleted', deleted,
        'vacuumedAt', vacuumed_at,
        'isOwned', is_owned
      )
      from pgqueue.table_stats() where pgqueue.may_maintain(relation)
    )
  );
end $$;

-- Keeps count of a task's failures in a row, for the database report. Only the SQLSTATE is kept,
-- since health output holds no messages. A success writes nothing unless the task had been failing.
create or replace function pgqueue.note_task(p_task text, p_failed boolean, p_sql_state text)
returns void
language plpgsql set lock_timeout = '1s' as $$
begin
  if not p_failed then
    update pgqueue.maintainer set failing_tasks = failing_tasks - p_task where failing_tasks ? p_task;
    return;
  end if;
  update pgqueue.maintainer
  set failing_tasks = pgqueue.recent_failures(failing_tasks) || jsonb_build_object(
    p_task, jsonb_build_object(
      'sqlState', p_sql_state,
      'failures', 1 + coalesce((pgqueue.recent_failures(failing_tasks) -> p_task ->> 'failures')::bigint, 0),
      'failedAt', pgqueue.epoch_ms(now())
    )
  );
end $$;

-- The failing tasks that are still being tried. One that is needed is tried every five minutes.
create or replace function pgqueue.recent_failures(p_tasks jsonb) returns jsonb
language sql stable as $$
  select coalesce(jsonb_object_agg(key, value), '{}') from jsonb_each(p_tasks)
  where (value ->> 'failedAt')::bigint > pgqueue.epoch_ms(now() - interval '15 minutes')
$$;

-- Cancels the running statement whose text is `p_command`: at once, or with `p_after_ms` only if it
-- has waited that long for a lock or an old snapshot. Says 'cancelled', 'running' or 'absent'.
create or replace function pgqueue.cancel_command(p_command text, p_after_ms integer) returns text
language plpgsql as $$
declare
  v_pid integer := (
    select min(pid) from pg_stat_activity
    where query = p_command and state = 'active' and backend_type = 'client backend'
  );
begin
  if v_pid is null then
    return 'absent';
  end if;
  if p_after_ms is null or exists (
    select from pg_locks
    where pid = v_pid and waitstart < clock_timestamp() - p_after_ms * interval '1 ms'
  ) then
    perform pg_cancel_backend(v_pid);
    return 'cancelled';
  end if;
  return 'running';
end $$;
