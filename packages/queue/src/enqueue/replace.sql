-- Inserts a call's debounced jobs, or replaces the waiting jobs that have their keys. Returns the
-- ids of both. It is an upsert, because an update that lost a race with a claim would keep the
-- running job locked, and its worker's outcomes waiting, until the caller's transaction ends.
--
-- A job gives up its key when it starts. The jobs of one key form a line, so the newest payload runs last.
create or replace function pgqueue.debounce_drafts(
  p_queue text, p_payloads json, p_options jsonb, p_new_ids bigint[], p_now timestamptz
) returns bigint[]
language plpgsql as $$
declare
  v_ids bigint[];
  v_tagged bigint[];
  v_moved tid[];
begin
  with stored as (
    insert into pgqueue.job as j (
      id, queue, queue_hash, group_key, priority, run_at, created_at, payload, payload_bytes,
      dedupe_key, :given_columns, line, line_place, gate
    )
    -- A key's first call gives the id, and its last call everything else.
    select distinct on (dedupe_key, queue, group_key)
      min(id) over same_key, queue, pgqueue.hash_of(queue), group_key, priority, run_at, p_now, payload,
      octet_length(payload::text), dedupe_key, :given_columns,
      -- `~` keeps the line apart from that of an ordering key with the same text.
      ~pgqueue.line_of(queue, group_key, dedupe_key), min(id) over same_key, pgqueue.gate_for(group_key, run_at, p_now, id)
    from pgqueue.drafts_of(p_queue, p_payloads, p_options, p_new_ids, p_now)
    where starts_with(dedupe_key, 'd')
    window same_key as (partition by dedupe_key, queue, group_key)
    order by dedupe_key, queue, group_key, position desc
    on conflict (queue, group_key, dedupe_key) where dedupe_key is not null do update set
      (payload, payload_bytes, run_at, priority, :given_columns)
        = (select payload, payload_bytes, run_at, priority, :given_columns from (select excluded.*) given),
      gate = pgqueue.gate_for(j.group_key, excluded.run_at, p_now, j.line_place),
      -- So that the tags of an earlier call are taken away below.
      has_side_rows = case when j.has_side_rows or j.tags is not null then true end
    returning id, ctid as tid, gate, tags, has_side_rows
  )
  select
    array_agg(id), array_agg(id) filter (where has_side_rows or tags is not null),
    -- One that was already behind the gate 'order' has its hint.
    array_agg(tid) filter (where gate is distinct from 'order' or id in (select unnest(p_new_ids)))
  into v_ids, v_tagged, v_moved
  from stored;
  perform pgqueue.retag_jobs(v_tagged), pgqueue.hint_moves(v_moved);
  return v_ids;
end $$;

-- Goes through the duplicates of an enqueue that are to replace the job with their unique key, and
-- returns `ids` and `duplicates` as they are afterwards. Of several with one key, the last wins.
create or replace function pgqueue.replace_jobs(
  p_queue text, p_payloads json, p_options jsonb, p_new_ids bigint[], p_now timestamptz,
  inout ids bigint[], inout duplicates integer[]
)
language plpgsql as $$
declare
  v_draft record;
  v_replaced record;
  v_new integer[] := '{}';
  -- {old id: new id} for the key in hand, since its later duplicates are those of the new job.
  v_successors jsonb;
begin
  for v_draft in
    select position, payload, options
    from rows from (json_array_elements(p_payloads), jsonb_array_elements(p_options))
      with ordinality given (payload, options, position)
    where options ? 'dedupe_key' and position in (select unnest(duplicates))
    -- Every caller locks the jobs in this order, so two calls cannot deadlock.
    order by options ->> 'dedupe_key' collate "C", coalesce(options ->> 'queue', p_queue), options ->> 'group_key', position
  loop
    if v_draft.options @> '{"replaces": true}' then
      v_replaced := pgqueue.replace_job(p_queue, v_draft.payload, v_draft.options, p_new_ids[v_draft.position], p_now);
      v_successors := jsonb_build_object(ids[v_draft.position], v_replaced.job_id);
      ids[v_draft.position] := v_replaced.job_id;
      v_new := v_new || case when v_replaced.is_new then array[v_draft.position::integer] end;
    else
      ids[v_draft.position] := coalesce((v_successors ->> ids[v_draft.position]::text)::bigint, ids[v_draft.position]);
    end if;
  end loop;
  duplicates := array(select unnest(duplicates) except select unnest(v_new));
end $$;

-- Gives one payload and its options to the job that has their unique key, or to a new job in its place.
create or replace function pgqueue.replace_job(
  p_queue text, p_payload json, p_options jsonb, p_new_id bigint, p_now timestamptz,
  out job_id bigint, out is_new boolean
)
language plpgsql as $$
declare
  v_draft record;
  v_old record;
  v_inserted record;
  v_hold pgqueue.key_hold;
  v_tid tid;
begin
  select * into v_draft from pgqueue.drafts_of(p_queue, null, jsonb_build_array(p_options), null, p_now);
  loop
    select id, process_id, has_steps, ordering_key, tags, hold_ms, watched,
      started_at is not null or errors is not null or has_side_rows as has_past
    into v_old from pgqueue.job
    where dedupe_key = v_draft.dedupe_key and queue = v_draft.queue and group_key = v_draft.group_key
    for update;

    if v_old.id is null then
      job_id := pgqueue.key_holder(v_draft.queue, v_draft.group_key, v_draft.dedupe_key);
      is_new := false;
      -- The key may instead have gone to a job that was committed during the wait for the lock.
      if job_id is not null and not exists (select from pgqueue.job where id = job_id and dedupe_key = v_draft.dedupe_key) then
        return;
      end if;
    else
      -- Steps belong to the old payload, and a place to the old ordering key.
      exit when v_old.process_id is null and v_old.ordering_key is not distinct from v_draft.ordering_key and v_old.has_steps is not true;
      -- With a follower, the job is the predecessor of the new one, whose id is not yet known.
      update pgqueue.job set former_key = dedupe_key, dedupe_key = null, follower_id = case when process_id is not null then id end
      where id = v_old.id;
      delete from pgqueue.key_hold
      where dedupe_key = v_draft.dedupe_key and queue = v_draft.queue and group_key = v_draft.group_key
      returning * into v_hold;
    end if;

    v_inserted := pgqueue.insert_unless_taken(
      p_queue, json_build_array(p_payload), jsonb_build_array(p_options - 'replaces'), array[p_new_id], p_now
    );
    -- A retry by hand may have passed another job's hold. That stays, unless the new job has its own.
    if v_hold.job_id <> v_old.id then
      insert into pgqueue.key_hold values (v_hold.*) on conflict do nothing;
    end if;
    if cardinality(v_inserted.duplicates) = 0 then
      job_id := v_inserted.ids[1];
      is_new := true;
      if v_old.id is not null then
        perform :on_replace(v_old.id, job_id);
        if v_old.process_id is null then
          perform pgqueue.cancel_jobs(array[v_old.id]);
          -- That may have left a compensation for the new job to wait for.
          perform pgqueue.follow_predecessors(array[job_id]);
        end if;
      end if;
      return;
    end if;
  end loop;

  update pgqueue.job set
    (run_at, priority, :given_columns) = (
      select run_at, priority, :given_columns from pgqueue.drafts_of(p_queue, null, jsonb_build_array(p_options), null, p_now)
    ),
    payload = p_payload, payload_bytes = octet_length(p_payload::text),
    gate = pgqueue.gate_for(group_key, v_draft.run_at, p_now, line_place, nullif(gate, 'suspect')),
    -- This is new work: it has all of its attempts, the version of the handler that takes it and, through
    -- created_at, a new idempotency key.
    attempt = 0, crashes = null, progress = null, started_at = null, version = null, parked = null, created_at = p_now
  where id = v_old.id
  returning ctid into v_tid;
  perform pgqueue.hint_moves(array[v_tid]), pgqueue.announce(case when v_old.watched then array[v_old.id] end);
  if coalesce(v_old.tags, v_draft.tags) is not null then
    perform pgqueue.retag_jobs(array[v_old.id]);
  end if;
  if v_old.has_past then
    perform pgqueue.note_replaced_payload(v_old.id);
  end if;
  if coalesce(v_old.hold_ms, v_draft.hold_ms) is not null then
    perform pgqueue.hold_keys(array[v_old.id]);
  end if;
  job_id := v_old.id;
  is_new := false;
end $$;
