-- Everything that the database report is judged from, as a DatabaseFacts. It reads no payloads and
-- no query texts, and takes the same time however many jobs there are.
create or replace function pgqueue.database_facts() returns json
language plpgsql stable set jit = off as $$
declare
  v_tables json;
begin
  begin
    v_tables := pgqueue.table_sizes();
  exception when lock_not_available then
    -- The sessions below are then the most useful part of the report.
    v_tables := null;
  end;

  return pgqueue.merge_json(json_build_object(
    'tables', v_tables,
    'horizonHolders', pgqueue.describe_holders(),
    'openTransactions', array(
      select json_build_object(
        'pid', pid,
        'name', nullif(application_name, ''),
        'state', state,
        'openMs', round(1000 * date_part('epoch', clock_timestamp() - xact_start))
      )
      from pg_stat_activity
      where datname = current_database() and pid <> pg_backend_pid()
        and (xact_start is not null or backend_xid is not null or backend_xmin is not null)
        and pid not in (select pid from pg_stat_progress_vacuum)
      order by xact_start nulls first, greatest(age(backend_xid), age(backend_xmin)) desc
      limit 10
    ),
    -- Wraparound in any database stops the whole server.
    'transactionIdAge', (select max(age(datfrozenxid)) from pg_database),
    'notificationQueueUsage', pg_notification_queue_usage(),
    'autovacuum', current_setting('autovacuum')::boolean,
    'tracksCounts', current_setting('track_counts')::boolean,
    'seesAllSessions', pg_has_role('pg_read_all_stats', 'usage'),
    'maintainer', (
      select json_build_object('processId', process_id, 'ownsTables', owns_tables)
      from pgqueue.live_maintainer
    ),
    'failingTasks', array(
      select json_build_object('task', key, 'sqlState', value -> 'sqlState', 'failures', value -> 'failures')
      from pgqueue.maintainer, jsonb_each(pgqueue.recent_failures(failing_tasks))
      order by key
    ),
    -- The time in which no app ran does not count.
    'unmaintainedMs', (
      select round(1000 * date_part('epoch', clock_timestamp() - greatest(
        min(p.started_at), (select maintained_at from pgqueue.maintainer)
      )))
      from pgqueue.process p
      where pgqueue.is_renewing(p)
      having count(*) > 0
    )
  ), :on_report(v_tables is null));
end $$;
