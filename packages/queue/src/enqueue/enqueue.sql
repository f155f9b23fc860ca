-- The main way in. `p_payloads` is a JSON array; `p_options` is null, or one checked object for each
-- payload, as insert_with_options reads them. With a `p_sender` it wakes workers on commit;
-- without, the caller does so afterwards.
create or replace function pgqueue.enqueue_many(p_queue text, p_payloads json, p_options jsonb, p_sender text)
returns text
language plpgsql as $$
declare
  -- This is not now(), the transaction's start: a job with an old `run_at` would be behind every
  -- cursor.
  v_now timestamptz := clock_timestamp();
  v_hash bigint := pgqueue.hash_of(p_queue);
  v_ids text;
  v_inserted record;
  v_duplicates integer[] := '{}';
begin
  if p_options is null then
    with inserted as (
      insert into pgqueue.job (queue, queue_hash, run_at, created_at, payload, payload_bytes)
      select p_queue, v_hash, v_now, v_now, payload, octet_length(payload::text)
      from json_array_elements(p_payloads) payload
      returning id
    )
    select string_agg(pgqueue.id_json(id), ',') into v_ids from inserted;
  else
    v_inserted := pgqueue.insert_with_options(p_queue, p_payloads, p_options, v_now);
    v_duplicates := v_inserted.duplicates;
    select string_agg(pgqueue.id_json(id), ',') into v_ids from unnest(v_inserted.ids) id;
  end if;

  if p_sender is not null then
    perform pgqueue.wake(name, v_now, p_sender)
    from (
      select distinct coalesce(options ->> 'queue', p_queue) from jsonb_array_elements(coalesce(p_options, '[{}]')) options
    ) queues (name);
  end if;
  return pgqueue.enqueue_reply(v_ids, v_duplicates, v_now, null);
end $$;

-- enqueue_many for one job, with its payload and options as they are. A `p_sender` that is not empty is a
-- process whose statement commits by itself, so the job may be handed to a worker.
create or replace function pgqueue.enqueue_one(p_queue text, p_payload json, p_options jsonb, p_sender text)
returns text
language plpgsql as $$
declare
  v_now timestamptz := clock_timestamp();
  v_id bigint;
  v_handed record;
begin
  if p_options is not null then
    v_id := pgqueue.insert_one(p_queue, p_payload, p_options, v_now);
  end if;
  if p_sender <> '' and (v_id is null or v_id > 0) then
    v_handed := :on_enqueue(p_queue, v_id, p_payload, p_sender);
    if v_handed.id is not null then
      return pgqueue.enqueue_reply(pgqueue.id_json(v_handed.id), '{}', v_now, v_handed.message);
    end if;
  end if;
  if p_options is null then
    insert into pgqueue.job (queue, queue_hash, run_at, created_at, payload, payload_bytes)
    values (p_queue, pgqueue.hash_of(p_queue), v_now, v_now, p_payload, octet_length(p_payload::text))
    returning id into v_id;
  end if;

  if p_sender is not null then
    perform pgqueue.wake(p_queue, v_now, p_sender);
  end if;
  if v_id < 0 then
    return pgqueue.enqueue_reply(pgqueue.id_json(-v_id), '{1}', v_now, null);
  end if;
  return pgqueue.enqueue_reply(pgqueue.id_json(v_id), '{}', v_now, null);
end $$;

-- An EnqueueReply as JSON text. It is put together by hand, which makes a small call noticeably cheaper.
create or replace function pgqueue.enqueue_reply(p_ids text, p_duplicates integer[], p_from timestamptz, p_hand_over text)
returns text
language sql stable as $$
  select concat(
    '{"ids":[', p_ids, '],"duplicates":', to_json(p_duplicates), ',"from":', pgqueue.to_micros(p_from),
    ',"handOver":' || to_json(p_hand_over), '}'
  )
$$;

-- Either of those two, for a batch that several callers share. An open transaction may hold one of its
-- keys: after `p_wait_ms` this enqueues nothing and returns null, so that the process can send the
-- other callers' jobs on their own.
create or replace function pgqueue.enqueue_keyed(
  p_queue text, p_payloads json, p_options jsonb, p_sender text, p_wait_ms integer
) returns text
-- Naming the setting here restores it on return, so that the commit may wait as long as it needs.
language plpgsql set lock_timeout = 0 as $$
begin
  perform set_config('lock_timeout', p_wait_ms::text, true);
  if jsonb_array_length(p_options) = 1 then
    -- The operator -> would fail on a payload with NUL.
    return pgqueue.enqueue_one(p_queue, json_array_elements(p_payloads), p_options -> 0, p_sender);
  end if;
  return pgqueue.enqueue_many(p_queue, p_payloads, p_options, p_sender);
exception
  -- A timeout that fires just as its lock is granted can be reported as a cancellation.
  when lock_not_available or query_canceled then
    return null;
end $$;

-- Stores one job that has options. Returns its id, or its duplicate's negated.
create or replace function pgqueue.insert_one(p_queue text, p_payload json, p_options jsonb, p_now timestamptz)
returns bigint
language plpgsql as $$
declare
  v_id bigint;
  v_inserted record;
begin
  if p_options - '{dedupe_key,delay_ms,run_at,priority,max_attempts,keep_ms,meta,kind}'::text[] = '{}'
    and starts_with(p_options ->> 'dedupe_key', 'u') is not false
  then
    v_id := pgqueue.insert_simple(
      p_queue, p_payload, p_now, p_options ->> 'dedupe_key', (p_options -> 'delay_ms')::bigint,
      (p_options ->> 'run_at')::timestamptz, (p_options -> 'priority')::integer, (p_options -> 'max_attempts')::integer,
      (p_options -> 'keep_ms')::bigint, p_options -> 'meta', p_options ->> 'kind'
    );
  end if;
  if v_id is not null then
    return v_id;
  end if;
  v_inserted := pgqueue.insert_with_options(p_queue, json_build_array(p_payload), jsonb_build_array(p_options), p_now);
  return case when v_inserted.duplicates = '{}' then v_inserted.ids[1] else -v_inserted.ids[1] end;
end $$;

-- A short way in for one job that has no group, and no key but perhaps a unique one. Returns its id, or
-- its duplicate's negated. Null means that nothing was done and the job must go the main way:
-- another transaction took its key just now, or an earlier job with that key may hold it or have to be
-- waited for.
create or replace function pgqueue.insert_simple(
  p_queue text, p_payload json, p_now timestamptz, p_dedupe_key text default null, p_delay_ms bigint default null,
  p_run_at timestamptz default null, p_priority integer default null, p_max_attempts integer default null,
  p_keep_ms bigint default null, p_meta jsonb default null, p_kind text default null
) returns bigint
-- The table may have been empty when it was last analysed, and the plan is kept while it grows.
language plpgsql set enable_seqscan = off set plan_cache_mode = force_generic_plan as $$
declare
  v_id bigint;
  v_has_past boolean;
  -- An expression is set up once for each transaction here, but for each call inside a statement.
  v_hash bigint := pgqueue.hash_of(p_queue);
  v_bytes integer := octet_length(p_payload::text);
  v_run_at timestamptz := greatest(p_now, p_now + p_delay_ms * interval '1 ms', p_run_at);
  v_priority smallint := coalesce(p_priority::smallint, 0::smallint);
begin
  -- The key is looked up first, for the reason given in find_unique.
  if p_dedupe_key is not null then
    select
      (select id from pgqueue.job where dedupe_key = p_dedupe_key and queue = p_queue and group_key = ''),
      exists (select from pgqueue.key_hold where dedupe_key = p_dedupe_key)
        or exists (select from pgqueue.job where former_key = p_dedupe_key)
    into v_id, v_has_past;
    if v_id is not null or v_has_past then
      return -v_id;
    end if;
  end if;

  insert into pgqueue.job (
    queue, queue_hash, created_at, payload, payload_bytes, dedupe_key, run_at, priority, max_attempts, keep_ms, meta, kind
  ) values (
    p_queue, v_hash, p_now, p_payload, v_bytes, p_dedupe_key, v_run_at, v_priority, p_max_attempts, p_keep_ms, p_meta, p_kind
  )
  on conflict (queue, group_key, dedupe_key) where dedupe_key is not null do nothing
  returning id into v_id;
  return v_id;
end $$;

-- The names of the queues that have or have had a handler, as a JSON array.
create or replace function pgqueue.handled_queues() returns json
language plpgsql stable :pinned_plans as $$
begin
  return to_json(array(select queue from pgqueue.policy where group_key = '' and declared <> '{}'));
end $$;
