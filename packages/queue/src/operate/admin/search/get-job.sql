-- One job with all that is known about it, as {job, blockedBy, log} and what the features add. `job` is null if there is none.
create or replace function pgqueue.get_job(p_id bigint) returns json
language plpgsql stable :pinned_plans as $$
begin
  return pgqueue.merge_json(json_build_object(
    'job', pgqueue.describe_job(p_id),
    'blockedBy', pgqueue.blockers_of(p_id),
    'log', array(
      select json_build_object('attempt', attempt, 'at', pgqueue.epoch_ms(logged_at), 'message', message)
      from pgqueue.job_log where job_id = p_id
      order by number
    )
  ), :on_describe(p_id));
end $$;
