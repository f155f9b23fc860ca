-- A short way in for one job that has no group, and no key but perhaps a unique one. Returns its id
-- or its duplicate's. Null means that nothing was done and the job must go through enqueue_many: it
-- has some other option, another transaction took its key just now, or an earlier job with that key
-- may hold it or have to be waited for.
create or replace function pgqueue.insert_simple(p_queue text, p_payload json, p_options jsonb, p_now timestamptz)
returns bigint
-- The table may have been empty when it was last analysed, and the plan is kept while it grows.
language plpgsql set enable_seqscan = off set plan_cache_mode = force_generic_plan as $$
declare
  v_key text := p_options ->> 'dedupe_key';
  v_id bigint;
  v_released text;
  v_has_past boolean;
begin
  if p_options - '{delay_ms,run_at,priority,max_attempts,keep_ms,meta,dedupe_key}'::text[] <> '{}'
    or not starts_with(v_key, 'u')
  then
    return null;
  end if;

  -- The key is looked up first, for the reason given in find_unique.
  if v_key is not null then
    v_released := pgqueue.released_prefix(v_key);
    select
      (select id from pgqueue.job where dedupe_key = v_key and queue = p_queue and group_key = ''),
      exists (select from pgqueue.key_hold where dedupe_key = v_key)
        or exists (select from pgqueue.job where dedupe_key > v_released and dedupe_key < v_released || ':')
    into v_id, v_has_past;
    if v_id is not null or v_has_past then
      return v_id;
    end if;
  end if;

  insert into pgqueue.job (
    queue, queue_hash, created_at, payload, payload_bytes, dedupe_key, run_at, priority, max_attempts, keep_ms, meta
  ) values (
    p_queue, pgqueue.hash_of(p_queue), p_now, p_payload, octet_length(p_payload::text), v_key,
    greatest(p_now, p_now + (p_options -> 'delay_ms')::bigint * interval '1 ms', (p_options ->> 'run_at')::timestamptz),
    coalesce((p_options -> 'priority')::smallint, 0), (p_options -> 'max_attempts')::integer,
    (p_options -> 'keep_ms')::bigint, p_options -> 'meta'
  )
  on conflict (queue, group_key, dedupe_key) where dedupe_key is not null do nothing
  returning id into v_id;
  return v_id;
end $$;
