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
