-- Stores messages, each a NewMessage, and resumes the jobs that wait for them. For each it returns 'sent',
-- 'ignored' if its job can never run again or it is a repeat, or 'full' if its job has too many unread ones.
-- For one that may enqueue its job, that is in {reply, id, duplicate}.
-- `p_is_brief` is false in a caller's transaction; see resume_jobs.
create or replace function pgqueue.send_messages(p_messages jsonb, p_is_brief boolean) returns json
language plpgsql :index_plans as $$
declare
  c_most_unread constant integer := 10000;
  c_few constant integer := 64;
  c_recount_every constant integer := 500;
  v_given record;
  v_is_new boolean;
  v_unread integer;
  v_reply text;
  v_replies json[] := '{}';
  v_ids bigint[];
begin
  -- An open transaction that has sent the same unique key must not hold up other callers' messages.
  if jsonb_array_length(p_messages) > 1 then
    set local lock_timeout = '100ms';
  end if;

  for v_given in
    select given.*, coalesce(taker.queue, given.to_queue) as queue, taker.is_dead from (
      select
        coalesce(id, pgqueue.job_by_key(queue, key, "group")) as id, queue as to_queue, key, "group", name, payload,
        "unique", "orPayload"::json as or_payload, "orOptions" as or_options
      from jsonb_to_recordset(p_messages) as (
        id bigint, queue text, key text, "group" text, name text, payload text, "unique" text, "orPayload" text,
        "orOptions" jsonb
      )
      -- `offset 0` has each key looked up once.
      offset 0
    ) given
    left join lateral (
      select queue, false from pgqueue.job
      where id = given.id and cancelling is not true and completion is null and compensates_id is null
        -- A job that was replaced has lost its key, even if the new one is gone.
        and (dedupe_key is not null or given.or_options is null)
      union all
      select queue, true from pgqueue.dead_job
      where id = given.id and must_compensate is not true and compensates_id is null and given.or_options is null
      limit 1
    ) taker (queue, is_dead) on true
  loop
    v_reply := 'ignored';
    v_is_new := false;
    if v_given.is_dead is null and v_given.or_options is not null then
      -- A repeat of one that the key's last job was sent makes no job.
      perform from pgqueue.message_key where job_id = v_given.id and key = v_given."unique";
      if not found then
        select id, is_new, false into v_given.id, v_is_new, v_given.is_dead
        from pgqueue.enqueue_taker(v_given.queue, v_given."group", v_given.key, v_given.or_payload, v_given.or_options);
      end if;
    end if;

    if v_given.is_dead is not null then
      -- Counting a long backlog for each message would be quadratic, so the newest one carries the number. That
      -- misses messages that were received, moved or sent at the same time, so now and then they are counted.
      v_unread := (select backlog from pgqueue.message where job_id = v_given.id and backlog is not null order by id desc limit 1);
      if v_unread is null or v_unread % c_recount_every = 0 or v_unread >= c_most_unread then
        select count(*) into v_unread from pgqueue.message where job_id = v_given.id;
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
      insert into pgqueue.message (job_id, name, key, payload, queue, job_key, job_group, or_payload, or_options, is_left, backlog)
      values (
        v_given.id, v_given.name, v_given."unique", v_given.payload::json, v_given.queue, v_given.key, v_given."group",
        v_given.or_payload, v_given.or_options, nullif(v_given.is_dead, false), case when v_unread >= c_few then v_unread + 1 end
      );
      v_ids := v_ids || v_given.id;
    end if;
    v_replies := v_replies || case when v_given.or_options is null then to_json(v_reply) else
      json_build_object('reply', v_reply, 'id', v_given.id::text, 'duplicate', not v_is_new)
    end;
  end loop;

  perform pgqueue.resume_jobs(v_ids, p_is_brief);
  return to_json(v_replies);
end $$;

-- The job that has a unique key, which is enqueued if there is none. With `p_wait_ms`, its `id` is null if an
-- open transaction holds the key for longer.
create or replace function pgqueue.enqueue_taker(
  p_queue text, p_group text, p_key text, p_payload json, p_options jsonb, p_wait_ms integer default null,
  out id bigint, out is_new boolean
)
language plpgsql as $$
declare
  v_options jsonb := jsonb_build_array(p_options || jsonb_strip_nulls(jsonb_build_object('dedupe_key', 'u' || p_key, 'group_key', p_group)));
  v_reply json;
begin
  -- A job that has ended may still keep others from its key, but can take no message.
  delete from pgqueue.key_hold
  where dedupe_key = 'u' || p_key and queue = p_queue and group_key = coalesce(p_group, '') and isfinite(expires_at + interval '0');
  v_reply := case
    when p_wait_ms is null then pgqueue.enqueue_one(p_queue, p_payload, v_options -> 0, '')
    else pgqueue.enqueue_keyed(p_queue, json_build_array(p_payload), v_options, '', p_wait_ms)
  end;
  id := v_reply #>> '{ids,0}';
  is_new := json_array_length(v_reply -> 'duplicates') = 0;
end $$;

-- Public: sends a message to a job in the caller's transaction. It returns false if the job can never run again or
-- is unknown, or if the message repeats the option `unique`.
create or replace function pgqueue.send_to(job_id bigint, name text, payload json, options json default '{}')
returns boolean
language sql as $$
  select pgqueue.send_checked(jsonb_build_object('id', job_id), name, payload, options::jsonb, 'send_to', '{unique}')
$$;

-- Public: the same for the job with a unique key. It also takes the options `group` and `orEnqueue`.
create or replace function pgqueue.send_to_key(queue text, key text, name text, payload json, options json default '{}')
returns boolean
language plpgsql as $$
declare
  c_name constant text := 'send_to_key.orEnqueue';
  v_job jsonb := options -> 'orEnqueue';
  v_address jsonb := jsonb_build_object(
    'queue', pgqueue.checked_queue_name(queue), 'key', pgqueue.checked_text(coalesce(to_jsonb(key), 'null'), 'A key', 500),
    'group', pgqueue.checked_text(options::jsonb -> 'group', 'send_to_key.group', 500)
  );
begin
  if v_job is not null then
    if v_job -> 'payload' is null or v_job ?| '{unique,debounce,throttle,group}' then
      perform pgqueue.refuse('INVALID_OPTION', c_name || ' needs a payload, and gets its key and its group from the message.');
    end if;
    v_address := v_address || jsonb_build_object(
      'orPayload', pgqueue.checked_json(options #> '{orEnqueue,payload}', c_name || '.payload', 'INVALID_PAYLOAD')::text,
      'orOptions', pgqueue.stored_options((v_job - 'payload')::json, c_name)
    );
  end if;
  return pgqueue.send_checked(v_address, name, payload, options::jsonb, 'send_to_key', '{unique,group,orEnqueue}');
end $$;

-- Checks and sends the message of the public function `p_caller`. `p_address` has the members that name its job.
create or replace function pgqueue.send_checked(
  p_address jsonb, p_name text, p_payload json, p_options jsonb, p_caller text, p_known text[]
) returns boolean
language plpgsql as $$
declare
  v_reply json;
begin
  if not pgqueue.has_keys(coalesce(p_options, '{}'), p_known, '{}') then
    perform pgqueue.refuse_keys(p_options, p_caller, p_known, '{}');
  end if;
  v_reply := pgqueue.send_messages(jsonb_build_array(p_address || jsonb_build_object(
    'name', pgqueue.checked_text(coalesce(to_jsonb(p_name), 'null'), 'A message name', 500, 'INVALID_NAME'),
    'payload', pgqueue.checked_json(p_payload, format('The payload of the message "%s"', p_name), 'INVALID_PAYLOAD')::text,
    'unique', pgqueue.checked_text(p_options -> 'unique', p_caller || '.unique', 500)
  )), false) -> 0;
  v_reply := coalesce(v_reply -> 'reply', v_reply);
  if v_reply #>> '{}' = 'full' then
    perform pgqueue.refuse('BACKLOG_FULL', format(
      'The message "%s" was not sent: job %s is at the limit of 10000 unread messages.',
      p_name, coalesce(p_address ->> 'id', p_address ->> 'key')
    ));
  end if;
  return v_reply #>> '{}' = 'sent';
end $$;
