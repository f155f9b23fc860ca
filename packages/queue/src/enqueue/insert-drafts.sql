-- Inserts a call's jobs, except for the debounced ones and the duplicates, whose id in `p_ids` is not
-- their new one. Returns the ids that went in: the insert may still find that a unique key is taken.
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
      max_attempts, keep_ms, meta, dedupe_key, ordering_key, flow_id, tags, hold_ms,
      parent_id, parent_step, line, line_place, gate
    )
    select
      id, queue, pgqueue.hash_of(queue), group_key, priority, run_at, p_now, payload,
      octet_length(payload::text), max_attempts, keep_ms, meta, dedupe_key, ordering_key, flow_id,
      tags, hold_ms, parent_id, parent_step,
      case when not is_blocked then pgqueue.line_of(queue, group_key, ordering_key) end,
      case when ordering_key is not null and not is_blocked then id end,
      case
        when is_blocked then 'flow'
        when ordering_key is not null then 'order'
        else pgqueue.gate_for(group_key, run_at, p_now)
      end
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
    insert into pgqueue.order_hint (queue, lines, group_hashes)
    select queue, array_agg(line), array_agg(group_hash)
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
