-- Inserts jobs that have options, and settles their unique, debounce and throttle keys.
create or replace function pgqueue.insert_with_options(
  p_queue text, p_payloads json, p_options jsonb, p_now timestamptz,
  out ids bigint[], out duplicates integer[]
)
language plpgsql :index_plans as $$
declare
  v_new_ids bigint[] := array(
    select nextval('pgqueue.job_id') from generate_series(1, jsonb_array_length(p_options))
  );
  v_beaten integer[];
  v_position integer;
  v_options jsonb;
  v_id bigint;
  v_again record;
begin
  with given as (
    select
      o.position::integer, v_new_ids[o.position] as id, o.payload,
      coalesce(o.queue, p_queue) as queue,
      coalesce(o.group_key, '') as group_key,
      coalesce(o.priority, 0) as priority,
      greatest(p_now + coalesce(o.delay_ms, 0) * interval '1 ms', o.run_at) as run_at,
      o.max_attempts, o.keep_ms, o.meta, o.dedupe_key, o.throttle_key, o.throttle_ms,
      o.ordering_key, o.flow_id, o.blocked is true as blocked
    from rows from (
      json_array_elements(p_payloads),
      jsonb_to_recordset(p_options) as (
        queue text, group_key text, priority smallint, delay_ms bigint, run_at timestamptz,
        max_attempts integer, keep_ms bigint, meta jsonb, dedupe_key text, throttle_key text,
        throttle_ms bigint, ordering_key text, flow_id bigint, blocked boolean
      )
    ) with ordinality o (
      payload, queue, group_key, priority, delay_ms, run_at, max_attempts, keep_ms, meta,
      dedupe_key, throttle_key, throttle_ms, ordering_key, flow_id, blocked, position
    )
    -- Every caller takes keys in the same order, so that bulk enqueues wait instead of deadlocking.
    order by
      coalesce(o.dedupe_key, o.throttle_key) collate "C",
      case when coalesce(o.dedupe_key, o.throttle_key) is not null
        then coalesce(o.queue, p_queue) || coalesce(o.group_key, '') end collate "C",
      o.position
  ), draft as materialized (
    select given.*, starts_with(dedupe_key, 'd') is true as debounces, case
      when throttle_key is not null
        then pgqueue.pass_throttle(queue, group_key, throttle_key, throttle_ms, id, p_now)
      -- Read first: an insert would wait for whoever is claiming or finishing the key's job.
      when starts_with(dedupe_key, 'u') then coalesce((
        select j.id from pgqueue.job j
        where j.queue = given.queue and j.group_key = given.group_key
          and j.dedupe_key = given.dedupe_key
      ), id)
      else id
    end as accepted_id
    from given
  ), inserted as (
    insert into pgqueue.job (
      id, queue, group_key, priority, run_at, created_at, payload, payload_bytes, max_attempts,
      keep_ms, meta, dedupe_key, ordering_key, flow_id, line, line_place, gate, queue_hash
    )
    select
      id, queue, group_key, priority, run_at, p_now, payload, octet_length(payload::text),
      max_attempts, keep_ms, meta, dedupe_key, ordering_key, flow_id,
      case when not blocked then pgqueue.line_of(queue, group_key, ordering_key) end,
      case when ordering_key is not null and not blocked then id end,
      case
        when blocked then 'flow'
        when ordering_key is not null then 'order'
        else pgqueue.gate_for(group_key, run_at, p_now)
      end,
      pgqueue.hash_of(queue)
    from draft
    where accepted_id = id and not debounces
    on conflict (queue, group_key, dedupe_key) where dedupe_key is not null do nothing
    returning id, queue, line
  ), debounced as (
    -- An upsert, because an update that lost a race with a claim would keep the running job
    -- locked, and its worker's outcomes waiting, until the caller's transaction ends.
    insert into pgqueue.job (
      id, queue, group_key, priority, run_at, created_at, payload, payload_bytes, max_attempts,
      keep_ms, meta, dedupe_key, gate, queue_hash
    )
    -- A key's first call gives the id, and its last call everything else.
    select distinct on (dedupe_key, queue, group_key)
      min(id) over (partition by dedupe_key, queue, group_key),
      queue, group_key, priority, run_at, p_now, payload, octet_length(payload::text),
      max_attempts, keep_ms, meta, dedupe_key, pgqueue.gate_for(group_key, run_at, p_now),
      pgqueue.hash_of(queue)
    from draft
    where debounces
    order by dedupe_key, queue, group_key, position desc
    on conflict (queue, group_key, dedupe_key) where dedupe_key is not null do update set
      payload = excluded.payload, payload_bytes = excluded.payload_bytes,
      run_at = excluded.run_at, gate = excluded.gate, priority = excluded.priority,
      max_attempts = excluded.max_attempts, keep_ms = excluded.keep_ms, meta = excluded.meta
    returning id
  ), hinted as (
    insert into pgqueue.order_hint (queue, lines)
    select queue, array_agg(line)
    from (
      select queue, line, row_number() over () as number
      from inserted where line is not null
      group by queue, line
    ) lines
    -- A claim takes whole hints, so each must be quick to work through.
    group by queue, number / 1000
  )
  select
    array_agg(accepted_id order by position),
    coalesce(array_agg(position) filter (where accepted_id <> id), '{}'),
    coalesce(array_agg(position order by position) filter (
      where accepted_id = id and id not in (select id from inserted union all select id from debounced)
    ), '{}')
  into ids, duplicates, v_beaten
  from draft;

  -- These met their key only at the insert: in a job of this very call, or of another transaction.
  foreach v_position in array v_beaten loop
    v_options := p_options -> (v_position - 1);
    select j.id into v_id from pgqueue.job j
    where j.dedupe_key = v_options ->> 'dedupe_key'
      and j.queue = coalesce(v_options ->> 'queue', p_queue)
      and j.group_key = coalesce(v_options ->> 'group_key', '');

    if v_id is null then
      -- Another job took the unique key and ended, all while this statement ran.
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
end $$;
