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
    'receipts', 'pauses', 'subscriptions', 'throttle', 'key_hold', 'rate_bucket', 'flow', 'messages', 'dead', 'archive'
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
        'isOwned', is_owned
      )
      from pgqueue.table_stats() where pgqueue.may_maintain(relation)
    )
  );
end $$;
