-- The members of JobDetails that come from a job's waits, messages, children and compensations.
create or replace function pgqueue.describe_workflow(p_id bigint) returns json
language plpgsql stable as $$
declare
  c_most_shown constant integer := 100;
  v_now timestamptz := clock_timestamp();
begin
  return json_build_object(
    'waitingFor', array(
      select json_build_object('kind', kind, 'step', name, 'names', names, 'until', pgqueue.epoch_ms(until))
      from (
        select case when message_names is null then 'children' else 'message' end, name, message_names, timeout_at
        from pgqueue.wait where job_id = p_id
        union all
        select 'sleep', name, null, wake_at from pgqueue.step where job_id = p_id and wake_at > v_now
        union all
        select 'retry', name, null, retry_at from pgqueue.step_failure where job_id = p_id and retry_at > v_now
      ) waits (kind, name, names, until)
      where exists (select from pgqueue.job where id = p_id)
      order by until, name
    ),
    'unreadCount', (select count(*) from pgqueue.message where job_id = p_id),
    'unreadMessages', array(
      select json_build_object(
        'name', name, 'sentAt', pgqueue.epoch_ms(sent_at),
        'payload', case when octet_length(payload::text) <= 65536 then payload end
      )
      from (select * from pgqueue.message where job_id = p_id order by id limit c_most_shown) oldest
    ),
    'stepFailures', array(
      select json_build_object('step', name, 'attempts', attempts, 'at', pgqueue.epoch_ms(failed_at), 'error', error::text)
      from pgqueue.step_failure where job_id = p_id and attempts > 0
      order by failed_at desc limit c_most_shown
    ),
    'children', pgqueue.count_children(p_id),
    'compensation', pgqueue.describe_compensation(p_id)
  );
end $$;
