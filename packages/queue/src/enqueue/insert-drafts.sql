-- Inserts a call's jobs, but for those that debounce, those that a throttle has given another job's
-- id in `ids`, and those whose unique key is taken. A job that meets its key only at the insert
-- keeps its new id, and is in neither `duplicates` nor `inserted`.
create or replace function pgqueue.insert_drafts(
  p_queue text, p_payloads json, p_options jsonb, p_new_ids bigint[], inout ids bigint[],
  p_now timestamptz, out duplicates integer[], out inserted bigint[]
)
language plpgsql as $$
begin
  with draft as materialized (
    select
      coalesce(
        -- Read first: an insert would wait for whoever is claiming or finishing the key's job.
        case when starts_with(d.dedupe_key, 'u') then (
          select j.id from pgqueue.job j
          where j.dedupe_key = d.dedupe_key and j.queue = d.queue and j.group_key = d.group_key
        ) end,
        ids[d.position]
      ) as accepted_id,
      d.*
    from pgqueue.drafts_of(p_queue, p_payloads, p_options, p_new_ids, p_now) d
  ), stored as (
    insert into pgqueue.job (
      id, queue, queue_hash, group_key, priority, run_at, created_at, payload, payload_bytes,
      max_attempts, keep_ms, meta, dedupe_key, ordering_key, flow_id, line, line_place, gate
    )
    select
      id, queue, pgqueue.hash_of(queue), group_key, priority, run_at, p_now, payload,
      octet_length(payload::text), max_attempts, keep_ms, meta, dedupe_key, ordering_key, flow_id,
      case when not is_blocked then pgqueue.line_of(queue, group_key, ordering_key) end,
      case when ordering_key is not null and not is_blocked then id end,
      case
        when is_blocked then 'flow'
        when ordering_key is not null then 'order'
        else pgqueue.gate_for(group_key, run_at, p_now)
      end
    from (
      select * from draft
      where accepted_id = id and starts_with(dedupe_key, 'd') is not true
      order by
        dedupe_key collate "C",
        case when dedupe_key is not null then queue || group_key end collate "C",
        position
    ) accepted
    on conflict (queue, group_key, dedupe_key) where dedupe_key is not null do nothing
    returning id, queue, line
  ), hinted as (
    insert into pgqueue.order_hint (queue, lines)
    select queue, array_agg(line)
    from (
      select queue, line, row_number() over () as number
      from stored where line is not null
      group by queue, line
    ) lines
    -- A claim takes whole hints, so each must be quick to work through.
    group by queue, number / 1000
  )
  select
    array_agg(accepted_id), coalesce(array_agg(position) filter (where accepted_id <> id), '{}'),
    array(select id from stored)
  into ids, duplicates, inserted
  from draft;
end $$;
