-- Enqueues jobs that have options. `duplicates` has the positions whose id is another job's.
create or replace function pgqueue.insert_with_options(
  p_queue text, p_payloads json, p_options jsonb, p_now timestamptz,
  out ids bigint[], out duplicates integer[]
)
language plpgsql :index_plans as $$
declare
  -- An id is also its job's place in a line, so one that replaces another gets its id in the order of the call too.
  v_new_ids bigint[] := array(
    select nextval('pgqueue.job_id') from generate_series(1, jsonb_array_length(p_options))
  );
  v_done record := pgqueue.insert_unless_taken(p_queue, p_payloads, p_options, v_new_ids, p_now);
begin
  if v_done.duplicates <> '{}' and p_options @? '$[*].replaces' then
    v_done := pgqueue.replace_jobs(p_queue, p_payloads, p_options, v_new_ids, p_now, v_done.ids, v_done.duplicates);
  end if;
  ids := v_done.ids;
  duplicates := v_done.duplicates;
end $$;

-- Inserts jobs, and applies their throttle, unique and debounce keys. Every caller
-- locks those kinds of key in that order, and sorts the keys of each kind, so that bulk enqueues wait
-- for each other instead of deadlocking.
create or replace function pgqueue.insert_unless_taken(
  p_queue text, p_payloads json, p_options jsonb, p_new_ids bigint[], p_now timestamptz,
  out ids bigint[], out duplicates integer[]
)
language plpgsql as $$
declare
  v_left integer;
  v_inserted bigint[] := '{}';
  v_position integer;
  v_options jsonb;
  v_id bigint;
  v_again record;
  v_late bigint[];
begin
  ids := p_new_ids;
  if p_options @? '$[*].throttle_key' then
    ids := pgqueue.pass_throttles(p_queue, p_options, p_new_ids, p_now);
  end if;
  if p_options @? '$[*].dedupe_key ? (@ starts with "u")' then
    ids := pgqueue.find_unique(p_queue, p_options, ids);
  end if;
  duplicates := case when ids = p_new_ids then '{}' else
    array(select position from generate_subscripts(ids, 1) position where ids[position] <> p_new_ids[position])
  end;

  v_left := cardinality(ids) - cardinality(duplicates);
  if v_left > 0 and p_options @? '$[*].group_key' then
    perform pgqueue.hint_drafts(p_queue, p_options, p_now);
  end if;
  if v_left > 0 then
    v_inserted := pgqueue.insert_drafts(p_queue, p_payloads, p_options, p_new_ids, ids, p_now);
  end if;
  if p_options @? '$[*].hold_ms' then
    -- Since the look-up, another job may have taken such a key and ended.
    v_late := pgqueue.hold_keys(v_inserted);
    delete from pgqueue.job where id = any (v_late);
    v_inserted := array(select unnest(v_inserted) except select unnest(v_late));
  end if;
  if v_left > 0 and p_options @? '$[*].dedupe_key ? (@ starts with "u")' then
    -- Hardly any key has a predecessor, and this finds that out without reading the new jobs again.
    perform pgqueue.follow_predecessors(v_inserted)
    where exists (
      select from pgqueue.job
      where former_key = any (array(select p_options -> (position - 1) ->> 'dedupe_key'
        from generate_subscripts(ids, 1) position where ids[position] = p_new_ids[position]))
    );
  end if;
  if p_options @? '$[*].tags' then
    perform pgqueue.tag_drafts(p_options, p_new_ids, v_inserted);
  end if;
  if v_left = cardinality(v_inserted) then
    return;
  elsif p_options @? '$[*].dedupe_key ? (@ starts with "d")' then
    v_inserted := v_inserted || pgqueue.debounce_drafts(p_queue, p_payloads, p_options, p_new_ids, p_now);
  end if;

  -- The remaining jobs found their key taken only at the insert, by a job of this same call or of
  -- another transaction. Look up the id of that job.
  for v_position in
    select position from unnest(p_new_ids) with ordinality new (id, position)
    where id = ids[position] and id not in (select unnest(v_inserted))
  loop
    v_options := p_options -> (v_position - 1);
    select j.id into v_id from pgqueue.job j
    where j.dedupe_key = v_options ->> 'dedupe_key'
      and j.queue = coalesce(v_options ->> 'queue', p_queue)
      and j.group_key = coalesce(v_options ->> 'group_key', '');

    if v_id is null and not v_options @> '{"replaces": true}' then
      -- Another job took the unique key and ended, all while the insert ran.
      v_again := pgqueue.insert_unless_taken(
        p_queue, json_build_array((
          select payload from json_array_elements(p_payloads) with ordinality p (payload, position)
          where position = v_position
        )), jsonb_build_array(v_options), array[p_new_ids[v_position]], p_now
      );
      ids[v_position] := v_again.ids[1];
      continue when cardinality(v_again.duplicates) = 0;
    else
      ids[v_position] := v_id;
    end if;
    duplicates := duplicates || v_position;
  end loop;
end $$;

-- One row for each job of a call, in its order; see StoredOptions. `p_ids` has a new id for each. It is
-- a single select that returns a table, because the planner inlines such a function into its caller.
create or replace function pgqueue.drafts_of(
  p_queue text, p_payloads json, p_options jsonb, p_ids bigint[], p_now timestamptz
) returns table (
  "position" integer, id bigint, queue text, group_key text, dedupe_key text, payload json,
  priority smallint, run_at timestamptz, flow_id bigint, is_blocked boolean, :given_definitions
)
language sql stable as $$
  select
    position::integer, p_ids[position], coalesce(queue, p_queue), coalesce(group_key, ''), dedupe_key,
    payload, coalesce(priority, 0::smallint),
    greatest(p_now, p_now + delay_ms * interval '1 ms', run_at),
    -- A flow has the id of its first job.
    p_ids[position - place_in_flow], (parents <> '[]') is true, :drafted_columns
  from rows from (
    json_array_elements(p_payloads),
    jsonb_to_recordset(p_options) as (
      queue text, group_key text, dedupe_key text, priority smallint, delay_ms bigint, deadline_ms bigint,
      run_at timestamptz, place_in_flow integer, parents jsonb, :given_definitions
    )
  ) with ordinality given (
    payload, queue, group_key, dedupe_key, priority, delay_ms, deadline_ms, run_at, place_in_flow, parents,
    :given_columns, position
  )
$$;

-- Inserts a call's jobs, except for the debounced ones and the duplicates, whose id in `p_ids` is not
-- their new one. Returns the ids that went in: the insert may still find that a unique key is taken.
-- An older version's enqueue that has waited for the upgrade goes on to call this, so its signature must stay.
create or replace function pgqueue.insert_drafts(
  p_queue text, p_payloads json, p_options jsonb, p_new_ids bigint[], p_ids bigint[], p_now timestamptz
) returns bigint[]
language plpgsql as $$
declare
  v_inserted bigint[];
begin
  with stored as (
    insert into pgqueue.job (
      id, queue, queue_hash, group_key, priority, run_at, created_at, payload, payload_bytes,
      dedupe_key, flow_id, :given_columns, line, line_place, gate
    )
    select
      id, queue, pgqueue.hash_of(queue), group_key, priority, run_at, p_now, payload, octet_length(payload::text),
      dedupe_key, flow_id, :given_columns,
      pgqueue.line_of(queue, group_key, ordering_key), case when ordering_key is not null then id end,
      pgqueue.gate_for(
        group_key, run_at, p_now, case when ordering_key is not null then id end, case when is_blocked then 'flow' end
      )
    from pgqueue.drafts_of(p_queue, p_payloads, p_options, p_new_ids, p_now)
    where id = p_ids[position] and starts_with(dedupe_key, 'd') is not true
    -- Every caller locks the keys in this order, so two calls cannot deadlock.
    order by
      dedupe_key collate "C",
      case when dedupe_key is not null then queue || group_key end collate "C",
      position
    on conflict (queue, group_key, dedupe_key) where dedupe_key is not null do nothing
    returning id, queue, line, group_key
  ), hinted as (
    insert into pgqueue.order_hint (queue, lines, group_hashes, first_place)
    select queue, array_agg(line), array_agg(group_hash), p_new_ids[1]
    from (
      select queue, line, hashtext(min(group_key)) as group_hash, row_number() over () as number
      from stored where line is not null
      group by queue, line
    ) lines
    -- A claim reads a hint whole, so each holds at most a thousand lines.
    group by queue, number / 1000
  )
  select coalesce(array_agg(id), '{}') into v_inserted from stored;
  return v_inserted;
end $$;

-- The lane hints of an enqueue's jobs. It reads no table, which would make serializable
-- transactions fail each other. A hint for a job that turned out a duplicate does no harm.
create or replace function pgqueue.hint_drafts(p_queue text, p_options jsonb, p_now timestamptz) returns void
language plpgsql as $$
begin
  perform pgqueue.add_lane_hints(
    array_agg(queue), array_agg(group_key), array_agg(priority), array_agg(run_at),
    array_agg(pgqueue.gate_for(group_key, run_at, p_now))
  )
  from pgqueue.drafts_of(p_queue, null, p_options, null, p_now)
  where group_key <> '' and ordering_key is null and not is_blocked and starts_with(dedupe_key, 'd') is not true;
end $$;
