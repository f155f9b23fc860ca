-- Adds segments to a channel, after the messages of every transaction that has committed by now.
-- The arrays have one item for each segment, and `p_payloads` has their payloads with chr(30) between.
-- It returns true if so many messages were pending that it has added only some of them, and none of
-- the given segments: call it again.
create or replace function pgqueue.append_messages(
  p_channel text, p_keys text[], p_counts integer[], p_keep_ms bigint[], p_payloads text
) returns json
language plpgsql :pinned_plans set enable_sort = off as $$
declare
  c_most_pending constant integer := 2000;
  -- A statement must end within its deadline, and an array holds at most 1 GB.
  c_most_bytes constant integer := 8 * 1024 * 1024;
  v_payloads text[] := string_to_array(p_payloads, chr(30));
  v_last_id bigint;
  v_last_key text;
  v_previous_id bigint;
  v_previous_in_channel bigint;
  v_pending_from xid8;
  v_oldest_running xid8;
  v_pending record;
  v_is_cut boolean := false;
  v_void text;
begin
  -- It is held through the commit, so a channel's ids become visible in their order.
  -- An assignment spares the executor that `perform` would start.
  v_void := pg_advisory_xact_lock(hashtextextended('pgqueue:channel:' || p_channel, 0));

  select last_id, key, pending_from into v_last_id, v_last_key, v_pending_from
  from pgqueue.channel_segment where channel = p_channel order by last_id desc limit 1;
  v_last_id := coalesce(v_last_id, 0);
  v_oldest_running := pg_snapshot_xmin(pg_current_snapshot());
  -- After a restore into another server, transaction ids start again.
  if v_pending_from is null or v_pending_from > v_oldest_running then
    v_pending_from := '0';
  end if;

  -- `v_pending_from` skips the index entries of rows that an old snapshot keeps.
  if exists (select from pgqueue.pending_message where channel = p_channel and xid >= v_pending_from) then
    with moved as (
      delete from pgqueue.pending_message
      where ctid = any (array(
        select tid from (
          select tid, sum(bytes) over (order by ordinal) - bytes as bytes_before from (
            select ctid as tid, ordinal, octet_length(payload) as bytes
            from pgqueue.pending_message where channel = p_channel and xid >= v_pending_from
            order by ordinal limit c_most_pending
          ) oldest
        ) summed where bytes_before < c_most_bytes
      ))
      returning *
    )
    select count(*)::integer as count, sum(octet_length(payload)) as bytes,
      array_agg(key order by ordinal) as keys,
      array_agg(keep_ms order by ordinal) as keep_ms, array_agg(payload order by ordinal) as payloads
    into v_pending from moved;
    v_is_cut := v_pending.count = c_most_pending or coalesce(v_pending.bytes, 0) >= c_most_bytes;
    p_keys := v_pending.keys || case when not v_is_cut then p_keys end;
    p_counts := array_fill(1, array[v_pending.count]) || p_counts;
    p_keep_ms := v_pending.keep_ms || p_keep_ms;
    v_payloads := v_pending.payloads || v_payloads;
  end if;
  if cardinality(p_keys) = 0 then
    return 'false';
  end if;

  for v_index in 1 .. cardinality(p_keys) loop
    v_previous_in_channel := v_last_id;
    if p_keys[v_index] = v_last_key then
      v_previous_id := v_last_id;
    else
      v_last_key := p_keys[v_index];
      v_previous_id := coalesce((select s.last_id from pgqueue.last_segment(p_channel, v_last_key) s), 0);
    end if;
    v_last_id := 1000 * greatest(pgqueue.to_micros(clock_timestamp()), v_last_id / 1000 + 1)
      + p_counts[v_index] - 1;
    insert into pgqueue.channel_segment (
      channel, key, last_id, previous_id, previous_in_channel, expires_at, pending_from, payloads
    ) values (
      p_channel, v_last_key, v_last_id, v_previous_id, v_previous_in_channel,
      clock_timestamp() + p_keep_ms[v_index] * interval '1 ms',
      case when v_is_cut then v_pending_from else v_oldest_running end,
      v_payloads[v_index]
    );
  end loop;
  v_void := pg_notify('pgqueue:stored', p_channel);
  return to_json(v_is_cut);
end $$;
