-- The newest segment of one key. It is inlined into its callers. Comparing with a range keeps the
-- key in the order by, which only the index on keys can give: the primary key would have to pass
-- the segments of every other key.
create or replace function pgqueue.last_segment(p_channel text, p_key text)
returns table (last_id bigint)
language sql stable as $$
  select s.last_id from pgqueue.channel_segment s
  where s.key >= p_key and s.key <= p_key and s.channel = p_channel
  order by s.key desc, s.last_id desc limit 1
$$;

-- A page of a channel's segments that end after `p_after`, of all keys. If there is none, it gives
-- the last segment without its payloads. This serves live subscribers, so messages that have
-- expired and are not yet pruned still count.
create or replace function pgqueue.read_channel(p_channel text, p_after bigint)
returns table (
  key text, last_id bigint, previous_id bigint, previous_in_channel bigint, payloads text, has_more boolean
)
language plpgsql stable :pinned_plans set enable_sort = off as $$
declare
  v_bytes_left integer := 256 * 1024;
begin
  for key, last_id, previous_id, previous_in_channel, payloads in
    select s.key, s.last_id, s.previous_id, s.previous_in_channel, s.payloads
    from pgqueue.channel_segment s where s.channel = p_channel and s.last_id > p_after
    order by s.last_id
  loop
    v_bytes_left := v_bytes_left - 100 - coalesce(octet_length(payloads), 0);
    has_more := v_bytes_left <= 0;
    return next;
    exit when has_more;
  end loop;
  if not found then
    return query
    select s.key, s.last_id, s.previous_id, s.previous_in_channel, null::text, false
    from pgqueue.channel_segment s where s.channel = p_channel order by s.last_id desc limit 1;
  end if;
end $$;

-- A page of one key's segments that end after `p_after`, with null for payloads that have expired.
-- If there is none, it gives the id of the last segment. See last_segment for the key's range.
create or replace function pgqueue.read_key(p_channel text, p_key text, p_after bigint)
returns table (
  key text, last_id bigint, previous_id bigint, previous_in_channel bigint, payloads text, has_more boolean
)
language plpgsql stable :pinned_plans set enable_sort = off as $$
declare
  v_bytes_left integer := 256 * 1024;
begin
  for key, last_id, previous_id, previous_in_channel, payloads in
    select s.key, s.last_id, s.previous_id, s.previous_in_channel,
      case when s.expires_at > now() then s.payloads end
    from pgqueue.channel_segment s
    where s.channel = p_channel and (s.key, s.last_id) > (p_key, p_after) and s.key <= p_key
    order by s.key, s.last_id
  loop
    v_bytes_left := v_bytes_left - 100 - coalesce(octet_length(payloads), 0);
    has_more := v_bytes_left <= 0;
    return next;
    exit when has_more;
  end loop;
  if not found then
    return query
    select p_key, s.last_id, 0::bigint, 0::bigint, null::text, false
    from pgqueue.last_segment(p_channel, p_key) s;
  end if;
end $$;
