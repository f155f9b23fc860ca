-- Writes a message in the caller's transaction. append_messages gives it its id after the commit.
create or replace function pgqueue.hold_message(
  p_channel text, p_key text, p_keep_ms bigint, p_payload text
) returns void
language plpgsql as $$
begin
  insert into pgqueue.pending_message (channel, key, keep_ms, payload)
  values (p_channel, p_key, p_keep_ms, p_payload);
end $$;

-- The messages that wait for their ids. It looks only at the transactions that had not ended at the
-- channel's last write, and so skips the deleted rows that an old snapshot keeps. It is inlined.
create or replace function pgqueue.pending_messages(p_channel text, p_from xid8, p_also xid8[])
returns table (tid tid, ordinal bigint, bytes integer)
language sql stable as $$
  select m.ctid, m.ordinal, octet_length(m.payload) from pgqueue.pending_message m
  where m.channel = p_channel and m.xid >= p_from
  union all
  select m.* from unnest(p_also) also (xid), lateral (
    select m.ctid, m.ordinal, octet_length(m.payload) from pgqueue.pending_message m
    where m.channel = p_channel and m.xid = also.xid offset 0
  ) m
$$;

-- Adds segments to a channel, after the messages of every transaction that has committed by now.
-- The arrays have one item for each segment, and `p_payloads` has their payloads with chr(30) between.
-- It returns true if so many messages were pending that it has added only some of them, and none of
-- the given segments: call it again. Otherwise it returns false or, with `p_tells`, the channel's
-- last id before and after the call, and the time.
create or replace function pgqueue.append_messages(
  p_channel text, p_keys text[], p_counts integer[], p_keep_ms bigint[], p_payloads text,
  p_tells boolean default false
) returns json
language plpgsql :pinned_plans set enable_sort = off as $$
declare
  c_most_pending constant integer := 2000;
  -- A statement must end within its deadline, and an array holds at most 1 GB.
  c_most_bytes constant integer := 8 * 1024 * 1024;
  v_payloads text[] := string_to_array(p_payloads, chr(30));
  v_id_before bigint;
  v_last_id bigint;
  v_last_key text;
  v_previous_id bigint;
  v_previous_in_channel bigint;
  v_pending_from xid8;
  v_pending_also xid8[];
  v_snapshot pg_snapshot;
  v_pending record;
  v_is_cut boolean := false;
  v_void text;
begin
  -- It is held through the commit, so a channel's ids become visible in their order.
  -- An assignment spares the executor that `perform` would start.
  v_void := pg_advisory_xact_lock(hashtextextended('pgqueue:channel:' || p_channel, 0));

  select last_id, key, pending_from, pending_also into v_last_id, v_last_key, v_pending_from, v_pending_also
  from pgqueue.channel_segment where channel = p_channel order by last_id desc limit 1;
  v_last_id := coalesce(v_last_id, 0);
  v_id_before := v_last_id;
  v_snapshot := pg_current_snapshot();
  -- After a restore into another server, transaction ids start again.
  if v_pending_from is null or v_pending_from > pg_snapshot_xmax(v_snapshot) then
    v_pending_from := '0';
    v_pending_also := null;
  end if;

  if exists (select from pgqueue.pending_messages(p_channel, v_pending_from, v_pending_also)) then
    with moved as (
      delete from pgqueue.pending_message
      where ctid = any (array(
        select tid from (
          select tid, sum(bytes) over (order by ordinal) - bytes as bytes_before from (
            select * from pgqueue.pending_messages(p_channel, v_pending_from, v_pending_also)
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
  if not v_is_cut then
    v_pending_from := pg_snapshot_xmax(v_snapshot);
    v_pending_also := case when pg_snapshot_xmin(v_snapshot) < v_pending_from then
      array(select pg_snapshot_xip(v_snapshot))
    end;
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
      channel, key, last_id, previous_id, previous_in_channel, expires_at, pending_from, pending_also, payloads
    ) values (
      p_channel, v_last_key, v_last_id, v_previous_id, v_previous_in_channel,
      clock_timestamp() + p_keep_ms[v_index] * interval '1 ms',
      v_pending_from, v_pending_also, v_payloads[v_index]
    );
  end loop;
  if v_last_id > v_id_before then
    v_void := pg_notify('pgqueue:stored', p_channel);
  end if;
  if v_is_cut or not p_tells then
    return to_json(v_is_cut);
  end if;
  return json_build_object(
    'idBefore', v_id_before::text, 'idAfter', v_last_id::text, 'nowMicros', pgqueue.to_micros(clock_timestamp())
  );
end $$;
