-- One job with all that is known about it, as {job, steps, log, blockedBy, workflow}. `job` is null if there is none.
create or replace function pgqueue.get_job(p_id bigint) returns json
language plpgsql stable :pinned_plans as $$
begin
  return json_build_object(
    'job', pgqueue.describe_job(p_id),
    'blockedBy', pgqueue.blockers_of(p_id),
    'workflow', pgqueue.describe_workflow(p_id),
    'log', array(
      select json_build_object('attempt', attempt, 'at', pgqueue.epoch_ms(logged_at), 'message', message)
      from pgqueue.job_log where job_id = p_id
      order by number
    ),
    'steps', array(
      select json_build_object(
        'name', name, 'result', result,
        'savedAt', pgqueue.epoch_ms(saved_at), 'wakeAt', pgqueue.epoch_ms(wake_at)
      )
      from pgqueue.step
      where job_id = p_id and coalesce(state = 'done' and kind <> 'note' or kind in ('sleep', 'children'), state is null or state = 'done')
      order by saved_at, name
    )
  );
end $$;
