-- Deletes expired segments, in chunks until `p_deadline`. `p_cursor` is the expiry, in microseconds,
-- before which they are already pruned. A key's last segment only loses its payloads, and stays for
-- another day to tell a reader whether it has missed anything. A channel's last one always stays,
-- because the next id must follow it.
create or replace function pgqueue.prune_segments(
  p_cursor bigint, p_deadline timestamptz, out cursor bigint, out more boolean
)
language plpgsql set enable_sort = off as $$
declare
  c_chunk constant integer := 500;
  v_from timestamptz := pgqueue.from_micros(coalesce(p_cursor, 0));
  v_chunk record;
begin
  loop
    with expired as materialized (
      select s.ctid as tid, s.expires_at,
        s.last_id = (select l.last_id from pgqueue.last_segment(s.channel, s.key) l) and (
          s.payloads is not null or not exists (
            select from pgqueue.channel_segment later
            where later.channel = s.channel and later.last_id > s.last_id
            order by later.last_id offset 0
          )
        ) as stays
      from pgqueue.channel_segment s where s.expires_at between v_from and now()
      order by s.expires_at limit c_chunk
    ), emptied as (
      update pgqueue.channel_segment set payloads = null, expires_at = now() + interval '1 day'
      where ctid = any (array(select tid from expired where stays))
    ), removed as (
      delete from pgqueue.channel_segment
      where ctid = any (array(select tid from expired where not stays))
    )
    select count(*) = c_chunk as is_full, max(expires_at) as last into v_chunk from expired;

    v_from := coalesce(v_chunk.last, v_from);
    more := v_chunk.is_full;
    exit when not more or clock_timestamp() > p_deadline;
  end loop;
  cursor := pgqueue.to_micros(v_from);
end $$;

-- A sender that died after its commit, or never saw it, has left messages with no id and no expiry.
-- This gives them both. It spares younger ones, since it holds the channel until its round commits.
create or replace function pgqueue.release_left_messages() returns void
language plpgsql as $$
begin
  perform pgqueue.append_messages(channel, '{}', '{}', '{}', '') from (
    select distinct channel from pgqueue.pending_message where held_at < now() - interval '3 s' offset 0
  ) left_behind
  where pg_try_advisory_xact_lock(hashtextextended('pgqueue:channel:' || channel, 0));
end $$;
