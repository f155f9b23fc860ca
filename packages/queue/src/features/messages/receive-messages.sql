-- Begins or goes on with receives of running jobs, given as [{id, ticket, step, names, timeoutMs}, ...].
-- Returns a StoredStep for each: its answer, or else {isOpen, sleepMs: the time left}. It is null for a
-- job that the process does not own or, unless `p_waits`, that is locked. Asking again changes nothing.
create or replace function pgqueue.receive_messages(p_process integer, p_receives jsonb, p_waits boolean)
returns json
language plpgsql :index_plans as $$
declare
  v_given record;
  v_queue text;
  v_has_steps boolean;
  v_unmarked bigint[];
  v_timeout_at timestamptz;
  v_reply json;
  v_replies json[] := '{}';
begin
  for v_given in
    select * from jsonb_to_recordset(p_receives) as (id bigint, ticket bigint, step text, names text[], "timeoutMs" bigint)
  loop
    if p_waits then
      perform pgqueue.lock_for_step(p_process, v_given.ticket, v_given.id);
    end if;
    select queue, has_steps into v_queue, v_has_steps from pgqueue.job
    where id = v_given.id and process_id = p_process and ticket = v_given.ticket and cancelling is not true
    for no key update skip locked;
    if not found then
      v_replies := array_append(v_replies, null);
      continue;
    end if;

    v_reply := null;
    if v_has_steps then
      select stored into v_reply from pgqueue.stored_steps(v_given.id) where name = v_given.step and stored ->> 'isOpen' is null;
    else
      v_unmarked := v_unmarked || v_given.id;
    end if;

    if v_reply is null and not pgqueue.take_message(v_given.id, v_given.step, v_given.names) then
      insert into pgqueue.wait (job_id, name, queue, message_names, timeout_at)
      values (v_given.id, v_given.step, v_queue, v_given.names, clock_timestamp() + v_given."timeoutMs" * interval '1 ms')
      on conflict (job_id, name) do update set message_names = excluded.message_names
      returning timeout_at into v_timeout_at;
      if v_timeout_at <= clock_timestamp() then
        insert into pgqueue.step (job_id, name, kind) values (v_given.id, v_given.step, 'receive');
      else
        v_reply := json_build_object(
          'kind', 'receive', 'json', null, 'isOpen', true,
          'sleepMs', ceil(1000 * extract(epoch from v_timeout_at - clock_timestamp()))
        );
      end if;
    end if;

    if v_reply is null then
      delete from pgqueue.wait where job_id = v_given.id and name = v_given.step;
      select stored into v_reply from pgqueue.stored_steps(v_given.id) where name = v_given.step;
    end if;
    v_replies := v_replies || v_reply;
  end loop;

  if v_unmarked is not null then
    update pgqueue.job set has_steps = true where id = any (v_unmarked);
  end if;
  return to_json(v_replies);
end $$;
