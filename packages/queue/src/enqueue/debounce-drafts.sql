-- Inserts a call's debounced jobs, or replaces the waiting jobs that have their keys. Returns the
-- ids of both. It is an upsert, because an update that lost a race with a claim would keep the
-- running job locked, and its worker's outcomes waiting, until the caller's transaction ends.
create or replace function pgqueue.debounce_drafts(
  p_queue text, p_payloads json, p_options jsonb, p_new_ids bigint[], p_now timestamptz
) returns bigint[]
language plpgsql as $$
declare
  v_ids bigint[];
  v_tagged bigint[];
begin
  with stored as (
    insert into pgqueue.job as j (
      id, queue, queue_hash, group_key, priority, run_at, created_at, payload, payload_bytes,
      max_attempts, keep_ms, meta, dedupe_key, tags, gate
    )
    -- A key's first call gives the id, and its last call everything else.
    select distinct on (dedupe_key, queue, group_key)
      min(id) over (partition by dedupe_key, queue, group_key),
      queue, pgqueue.hash_of(queue), group_key, priority, run_at, p_now, payload,
      octet_length(payload::text), max_attempts, keep_ms, meta, dedupe_key, tags,
      pgqueue.gate_for(group_key, run_at, p_now)
    from pgqueue.drafts_of(p_queue, p_payloads, p_options, p_new_ids, p_now)
    where starts_with(dedupe_key, 'd')
    order by dedupe_key, queue, group_key, position desc
    on conflict (queue, group_key, dedupe_key) where dedupe_key is not null do update set
      payload = excluded.payload, payload_bytes = excluded.payload_bytes,
      run_at = excluded.run_at, gate = excluded.gate, priority = excluded.priority,
      max_attempts = excluded.max_attempts, keep_ms = excluded.keep_ms, meta = excluded.meta,
      -- An empty list shows that there are old tags to take away.
      tags = coalesce(excluded.tags, j.tags[:0])
    returning id, tags
  )
  select array_agg(id), array_agg(id) filter (where tags is not null) into v_ids, v_tagged from stored;
  perform pgqueue.retag_jobs(v_tagged);
  return v_ids;
end $$;
