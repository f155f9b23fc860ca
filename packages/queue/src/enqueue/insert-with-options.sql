-- Inserts jobs that have options, and applies their throttle, unique and debounce keys. Every caller
-- locks those kinds of key in that order, and sorts the keys of each kind, so that bulk enqueues wait
-- for each other instead of deadlocking. `duplicates` has the positions whose id is another job's.
create or replace function pgqueue.insert_with_options(
  p_queue text, p_payloads json, p_options jsonb, p_now timestamptz,
  out ids bigint[], out duplicates integer[]
)
language plpgsql :index_plans as $$
declare
  v_new_ids bigint[] := array(
    select nextval('pgqueue.job_id') from generate_series(1, jsonb_array_length(p_options))
  );
  v_left integer;
  v_inserted bigint[] := '{}';
  v_position integer;
  v_options jsonb;
  v_id bigint;
  v_again record;
  v_late bigint[];
begin
  ids := v_new_ids;
  if p_options @? '$[*].throttle_key' then
    ids := pgqueue.pass_throttles(p_queue, p_options, v_new_ids, p_now);
  end if;
  if p_options @? '$[*].dedupe_key ? (@ starts with "u")' then
    ids := pgqueue.find_unique(p_queue, p_options, ids);
  end if;
  duplicates := case when ids = v_new_ids then '{}' else
    array(select position from generate_subscripts(ids, 1) position where ids[position] <> v_new_ids[position])
  end;

  v_left := cardinality(ids) - cardinality(duplicates);
  if v_left > 0 and p_options @? '$[*].group_key' then
    perform pgqueue.hint_drafts(p_queue, p_options, p_now);
  end if;
  if v_left > 0 then
    v_inserted := pgqueue.insert_drafts(p_queue, p_payloads, p_options, v_new_ids, ids, p_now);
  end if;
  if p_options @? '$[*].hold_ms' then
    -- Since the look-up, another job may have taken such a key and ended.
    v_late := pgqueue.hold_keys(v_inserted);
    delete from pgqueue.job where id = any (v_late);
    v_inserted := array(select unnest(v_inserted) except select unnest(v_late));
  end if;
  if v_left > 0 and p_options @? '$[*].dedupe_key ? (@ starts with "u")' then
    perform pgqueue.follow_predecessors(v_inserted);
  end if;
  if p_options @? '$[*].tags' then
    perform pgqueue.tag_drafts(p_options, v_new_ids, v_inserted);
  end if;
  if v_left = cardinality(v_inserted) and not (v_left < cardinality(ids) and p_options @? '$[*].replaces') then
    return;
  elsif p_options @? '$[*].dedupe_key ? (@ starts with "d")' then
    v_inserted := v_inserted || pgqueue.debounce_drafts(p_queue, p_payloads, p_options, v_new_ids, p_now);
  end if;

  -- The remaining jobs found their key taken only at the insert, by a job of this same call or of
  -- another transaction. Look up the id of that job.
  for v_position in
    select position from unnest(v_new_ids) with ordinality new (id, position)
    where id = ids[position] and id not in (select unnest(v_inserted))
  loop
    v_options := p_options -> (v_position - 1);
    select j.id into v_id from pgqueue.job j
    where j.dedupe_key = v_options ->> 'dedupe_key'
      and j.queue = coalesce(v_options ->> 'queue', p_queue)
      and j.group_key = coalesce(v_options ->> 'group_key', '');

    if v_id is null and not v_options @> '{"replaces": true}' then
      -- Another job took the unique key and ended, all while the insert ran.
      v_again := pgqueue.insert_with_options(
        p_queue, json_build_array((
          select payload from json_array_elements(p_payloads) with ordinality p (payload, position)
          where position = v_position
        )), jsonb_build_array(v_options), p_now
      );
      ids[v_position] := v_again.ids[1];
      continue when cardinality(v_again.duplicates) = 0;
    else
      ids[v_position] := v_id;
    end if;
    duplicates := duplicates || v_position;
  end loop;

  if p_options @? '$[*].replaces' then
    select * into ids, duplicates from pgqueue.replace_jobs(p_queue, p_payloads, p_options, p_now, ids, duplicates);
  end if;
end $$;
