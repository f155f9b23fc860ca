-- Stores messages, given as [{id or queue, key and group; name, payload: JSON text, unique}, ...], and
-- resumes the jobs that wait for them. For each it returns 'sent', 'ignored' if its job has ended or it is a
-- repeat, or 'full' if its job has too many unread ones.
-- `p_is_brief` is false in a caller's transaction; see resume_jobs.
create or replace function pgqueue.send_messages(p_messages jsonb, p_is_brief boolean) returns json
language plpgsql :index_plans as $$
declare
  c_most_unread constant integer := 10000;
  v_given record;
  v_counted_id bigint;
  v_unread integer;
  v_reply text;
  v_replies text[] := '{}';
  v_ids bigint[];
begin
  -- An open transaction that has sent the same unique key must not hold up other callers' messages.
  if jsonb_array_length(p_messages) > 1 then
    set local lock_timeout = '100ms';
  end if;

  for v_given in
    select given.*, (
      select true from pgqueue.job where id = given.id and cancelling is not true and completion is null
    ) as is_live
    from (
      select coalesce(id, pgqueue.job_by_key(queue, key, "group")) as id, name, payload, "unique"
      from jsonb_to_recordset(p_messages)
        as (id bigint, queue text, key text, "group" text, name text, payload text, "unique" text)
      -- `offset 0` has each key looked up once.
      offset 0
    ) given
  loop
    v_reply := 'ignored';
    if v_given.is_live then
      if v_counted_id is distinct from v_given.id then
        v_counted_id := v_given.id;
        select count(*) into v_unread from pgqueue.message where job_id = v_counted_id;
      end if;
      if v_unread >= c_most_unread then
        perform from pgqueue.message_key where job_id = v_given.id and key = v_given."unique";
        v_reply := case when found then 'ignored' else 'full' end;
      elsif v_given."unique" is null then
        v_reply := 'sent';
      else
        insert into pgqueue.message_key (job_id, key) values (v_given.id, v_given."unique") on conflict do nothing;
        v_reply := case when found then 'sent' else 'ignored' end;
      end if;
    end if;

    if v_reply = 'sent' then
      insert into pgqueue.message (job_id, name, key, payload)
      values (v_given.id, v_given.name, v_given."unique", v_given.payload::json);
      v_unread := v_unread + 1;
      v_ids := v_ids || v_given.id;
    end if;
    v_replies := v_replies || v_reply;
  end loop;

  perform pgqueue.resume_jobs(v_ids, p_is_brief);
  return to_json(v_replies);
end $$;
