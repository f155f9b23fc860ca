-- Goes through the duplicates of an enqueue that are to replace the job with their unique key, and
-- returns `ids` and `duplicates` as they are afterwards. Of several with one key, the last wins.
create or replace function pgqueue.replace_jobs(
  p_queue text, p_payloads json, p_options jsonb, p_now timestamptz,
  inout ids bigint[], inout duplicates integer[]
)
language plpgsql as $$
declare
  v_draft record;
  v_replaced record;
  v_new integer[] := '{}';
begin
  for v_draft in
    select position, payload, options
    from rows from (json_array_elements(p_payloads), jsonb_array_elements(p_options))
      with ordinality given (payload, options, position)
    where options @> '{"replaces": true}' and position in (select unnest(duplicates))
    -- Every caller locks the jobs in this order, so two calls cannot deadlock.
    order by options ->> 'dedupe_key' collate "C", coalesce(options ->> 'queue', p_queue), options ->> 'group_key', position
  loop
    v_replaced := pgqueue.replace_job(p_queue, v_draft.payload, v_draft.options, p_now);
    ids[v_draft.position] := v_replaced.job_id;
    if v_replaced.is_new then
      v_new := v_new || v_draft.position::integer;
    end if;
  end loop;
  duplicates := array(select unnest(duplicates) except select unnest(v_new));
end $$;

-- Gives one payload and its options to the job that has their unique key, or to a new job in its place.
create or replace function pgqueue.replace_job(
  p_queue text, p_payload json, p_options jsonb, p_now timestamptz, out job_id bigint, out is_new boolean
)
language plpgsql as $$
declare
  v_draft record;
  v_old record;
  v_options jsonb := p_options - 'replaces';
  v_inserted record;
  v_has_messages boolean;
begin
  select * into v_draft from pgqueue.drafts_of(p_queue, null, jsonb_build_array(p_options), null, p_now);
  loop
    select id, process_id, gate, has_steps, ordering_key, watched, tags, hold_ms,
      started_at is not null or errors is not null as has_run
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
    elsif v_old.process_id is null
      -- An unread message sets `has_steps` too.
      and (v_old.has_steps is not true or not exists (select from pgqueue.stored_steps(v_old.id)))
      and (v_old.gate is not distinct from 'flow' or v_old.ordering_key is not distinct from v_draft.ordering_key) then
      exit;
    else
      -- Its unread messages wait for the new job under an id that no job has, since its end may delete its own.
      v_has_messages := pgqueue.move_messages(v_old.id, -v_old.id);
    end if;

    if v_old.process_id is not null then
      update pgqueue.job set dedupe_key = pgqueue.released_key(id, dedupe_key) where id = v_old.id;
      -- Any parent puts the new job behind the gate 'flow', which the end of the old one lifts.
      v_options := v_options || '{"parents": [0]}';
    elsif v_old.id is not null then
      -- Its steps belong to the old payload, and its place to the old ordering key.
      perform pgqueue.cancel_jobs(array[v_old.id]);
    end if;

    delete from pgqueue.key_hold
    where v_old.id is not null and dedupe_key = v_draft.dedupe_key and queue = v_draft.queue and group_key = v_draft.group_key;
    v_inserted := pgqueue.insert_with_options(p_queue, json_build_array(p_payload), jsonb_build_array(v_options), p_now);
    if cardinality(v_inserted.duplicates) = 0 then
      job_id := v_inserted.ids[1];
      is_new := true;
      update pgqueue.job set follower_id = job_id where id = v_old.id and v_old.process_id is not null;
      if v_has_messages then
        perform pgqueue.move_messages(-v_old.id, job_id);
      end if;
      return;
    end if;
  end loop;

  update pgqueue.job set
    payload = p_payload, payload_bytes = octet_length(p_payload::text), run_at = v_draft.run_at,
    priority = v_draft.priority, max_attempts = v_draft.max_attempts, keep_ms = v_draft.keep_ms, meta = v_draft.meta,
    ordering_key = v_draft.ordering_key, tags = coalesce(v_draft.tags, tags[:0]), hold_ms = v_draft.hold_ms,
    gate = case when gate in ('flow', 'order') then gate else pgqueue.gate_for(group_key, v_draft.run_at, p_now) end,
    -- This is new work, so it has all of its attempts and, through created_at, a new idempotency key.
    attempt = 0, crashes = null, progress = null, created_at = p_now
  where id = v_old.id;
  if coalesce(v_old.tags, v_draft.tags) is not null then
    perform pgqueue.retag_jobs(array[v_old.id]);
    -- A job with a log always has a list of tags.
    v_old.has_run := v_old.has_run or exists (select from pgqueue.job_log l where l.job_id = v_old.id);
  end if;
  if v_old.has_run or v_old.has_steps then
    perform pgqueue.note_replaced_payload(v_old.id);
  end if;
  if coalesce(v_old.hold_ms, v_draft.hold_ms) is not null then
    perform pgqueue.hold_keys(array[v_old.id]);
  end if;
  perform pgqueue.hint_lanes(array[v_old.id]), pgqueue.announce(case when v_old.watched then array[v_old.id] end);
  job_id := v_old.id;
  is_new := false;
end $$;
