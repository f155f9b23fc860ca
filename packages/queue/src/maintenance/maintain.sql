-- One round of maintenance, in one statement so that an idle process stays quiet. It returns null
-- unless the process is the maintainer. Then it prunes for about 100 ms, from `p_cursors` or without
-- them from the front, and returns the new cursors and what the process needs to plan a vacuum.
create or replace function pgqueue.maintain(p_process integer, p_cursors jsonb) returns json
language plpgsql :pinned_plans as $$
declare
  v_deadline timestamptz := clock_timestamp() + interval '100 ms';
  v_next_xid bigint := pgqueue.next_xid();
  v_horizon bigint;
  v_table text;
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

  perform pgqueue.expire_all_receipts();
  if p_cursors is null then
    perform pgqueue.prune_pauses();
  end if;
  foreach v_table in array array['pgqueue.throttle', 'pgqueue.rate_bucket', 'pgqueue.flow'] loop
    v_pruned := pgqueue.prune_expired(v_table, (p_cursors ->> v_table)::bigint, v_deadline);
    v_cursors := v_cursors || jsonb_build_object(v_table, v_pruned.cursor);
    v_more := v_more or v_pruned.more;
  end loop;
  v_pruned := pgqueue.prune_archive(p_cursors -> 'archive', v_deadline);

  return json_build_object(
    'cursors', (v_cursors || jsonb_build_object('archive', v_pruned.cursors))::text,
    'more', v_more or v_pruned.more,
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
        'deleted', deleted
      )
      from pgqueue.table_stats() where is_owned
    )
  );
end $$;
