-- What workflows add to get_job: a job's steps, waits, messages, children and compensations.
create or replace function pgqueue.workflows_on_describe(p_id bigint) returns json
language plpgsql stable as $$
declare
  c_most_shown constant integer := 100;
  v_now timestamptz := clock_timestamp();
begin
  return json_build_object('workflow', json_build_object(
    'waitingFor', array(
      select json_build_object(
        'kind', case kind when 'receive' then 'message' when 'step' then 'retry' else kind end,
        'step', name, 'until', pgqueue.epoch_ms(wake_at),
        'names', (select message_names from pgqueue.wait w where w.job_id = p_id and w.name = e.name)
      )
      from pgqueue.journal_of(p_id) e
      where state = 'open' and exists (select from pgqueue.job where id = p_id) and case
        when kind in ('sleep', 'step') then wake_at > v_now
        else exists (select from pgqueue.wait w where w.job_id = p_id and w.name = e.name)
      end
      order by wake_at, name
    ),
    'held', (
      select json_build_object('mismatch', result::text, 'since', pgqueue.epoch_ms(saved_at))
      from pgqueue.step
      where job_id = (select coalesce(compensates_id, id) from pgqueue.job where id = p_id)
        and name = E'\x1fhold' and state = 'open'
    ),
    'history', array(
      select json_build_object(
        'name', name, 'kind', kind, 'state', case when state = 'done' or error is null then 'done' else 'failed' end,
        'at', pgqueue.epoch_ms(case when state = 'open' and error is null then wake_at else saved_at end),
        'message', message_name, 'failures', coalesce(failures, 0), 'error', error::text
      )
      from (
        -- One with no position comes after those that were stored before it.
        select *, max(position) over (order by saved_at) as position_before from pgqueue.journal_of(p_id) where kind <> 'note'
      ) e
      where state in ('done', 'failed') or error is not null or is_raw and kind = 'sleep' and wake_at <= v_now
      order by coalesce(position, position_before, 0), saved_at
    ),
    'unreadCount', (select count(*) from pgqueue.message where job_id = p_id),
    'unreadMessages', array(
      select json_build_object(
        'name', name, 'sentAt', pgqueue.epoch_ms(sent_at), 'misfit', misfit,
        'payload', case when octet_length(payload::text) <= 65536 then payload end
      )
      from (select * from pgqueue.message where job_id = p_id order by id limit c_most_shown) oldest
    ),
    'stepFailures', array(
      select json_build_object('step', name, 'attempts', failures, 'at', pgqueue.epoch_ms(saved_at), 'error', error::text)
      from pgqueue.journal_of(p_id) where failures > 0 and error is not null
      order by saved_at desc limit c_most_shown
    ),
    'children', pgqueue.count_children(p_id),
    'compensation', pgqueue.describe_compensation(p_id)
  ), 'steps', array(
    select json_build_object(
      -- Children's errors are their own to show, and a report of this job's death must not copy them.
      'name', name, 'result', case when kind is distinct from 'children' then result end,
      'isRaw', state is null or is_raw,
      'savedAt', pgqueue.epoch_ms(saved_at), 'wakeAt', case when coalesce(kind, 'sleep') = 'sleep' then pgqueue.epoch_ms(wake_at) end
    )
    from pgqueue.step
    where job_id = p_id and (state is null or state = 'done' and kind <> 'note' or kind in ('sleep', 'children'))
    order by saved_at, name
  ));
end $$;

create or replace function pgqueue.workflows_on_report(p_locked boolean) returns json
language plpgsql stable as $$
begin
  if p_locked then
    return '{"heldJobs": []}';
  end if;
  return json_build_object('heldJobs', array(
    select json_build_object('queue', queue, 'count', count(*))
    from (select queue from pgqueue.held_jobs() limit 10000) held
    group by queue order by queue
  ));
end $$;
