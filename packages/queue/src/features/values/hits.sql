-- Counts hits for @nestjs/throttler, by the rules of its own storage. A hit counts for its ttl. The one
-- that goes over the limit begins a block, during which none counts, and after which all are forgotten.
-- With no block, a hit over the limit is only refused.
-- The arrays have an item for each set of `p_hits` equal hits. The reply has one too: [the total before,
-- how many were counted, how many may pass, ms until the reset, ms until the next may pass].
-- It is null for a new key that the table has no room for.
create or replace function pgqueue.count_hits(
  p_keys bigint[], p_hits integer[], p_limits integer[], p_ttl_ms bigint[], p_block_ms bigint[]
) returns json
language plpgsql :pinned_plans as $$
declare
  -- Keys are spread evenly, so a cap on each of 16,384 ranges bounds the table without counting it.
  c_range constant bigint := 2 ^ 38;
  c_most_in_range constant integer := 64;
  v_replies text[] := array_fill('null'::text, array[cardinality(p_keys)]);
  v_now timestamptz;
  v_end timestamptz;
  v_ttl interval;
  c pgqueue.hit_count;
  v_is_new boolean;
  v_room integer;
  v_counted integer;
  v_last integer;
begin
  -- A crash of Postgres may forget the last moment's hits. In return no request waits for the disk,
  -- and one lock for all keys is held so briefly that it costs less than a lock for each.
  perform set_config('synchronous_commit', 'off', true), pg_advisory_xact_lock(hashtext('pgqueue:hits'), 0);
  v_now := clock_timestamp();

  for i in 1 .. cardinality(p_keys) loop
    v_ttl := p_ttl_ms[i] * interval '1 ms';
    v_end := v_now + v_ttl;
    select * into c from pgqueue.hit_count where key = p_keys[i];
    v_is_new := not found;
    continue when v_is_new and c_most_in_range <= (
      select count(*) from pgqueue.hit_count
      where key between p_keys[i] & -c_range and p_keys[i] | (c_range - 1)
    );

    if v_is_new or (c.blocked_until <= v_now and p_block_ms[i] > 0) then
      c := row(p_keys[i], coalesce(c.resets_at, v_end), null, coalesce(c.expires_at, v_now), 0, '{}', '{}');
    elsif v_now >= any (c.ends) then
      select coalesce(sum(hits), 0), coalesce(array_agg(hits), '{}'), coalesce(array_agg(ends), '{}')
      into c.total, c.hits, c.ends
      from unnest(c.hits, c.ends) entry (hits, ends) where ends > v_now;
    end if;

    v_room := greatest(p_limits[i] - c.total, 0);
    if p_block_ms[i] = 0 then
      v_counted := least(p_hits[i], v_room);
    elsif c.blocked_until is null then
      v_counted := least(p_hits[i] - 1, v_room) + 1;
      c.blocked_until := case when v_counted > v_room then v_now + p_block_ms[i] * interval '1 ms' end;
    else
      v_counted := 0;
    end if;

    if v_counted > 0 then
      v_last := cardinality(c.ends);
      -- A row stays small under any limit: beyond 100 entries, hits in the same fiftieth of the ttl
      -- share one, and count until the last of them ends.
      if v_last >= 150 or v_last >= 100
        and date_bin(v_ttl / 50 + '1 us', c.ends[v_last], 'epoch') = date_bin(v_ttl / 50 + '1 us', v_end, 'epoch')
      then
        c.hits[v_last] := c.hits[v_last] + v_counted;
        c.ends[v_last] := greatest(c.ends[v_last], v_end);
      else
        c.hits := c.hits || v_counted;
        c.ends := c.ends || v_end;
      end if;
    end if;

    -- A flood on a key that is over its limit writes nothing.
    if v_counted > 0 or v_is_new or c.resets_at <= v_now then
      c.resets_at := case when c.resets_at > v_now then c.resets_at else v_end end;
      -- Moving the expiry writes to the indexes, so it is moved further than is needed, and seldom.
      if c.expires_at < greatest(v_end, c.blocked_until) then
        c.expires_at := greatest(v_end, c.blocked_until) + v_ttl / 4;
      end if;
      insert into pgqueue.hit_count
      values (c.key, c.resets_at, c.blocked_until, c.expires_at, c.total + v_counted, c.hits, c.ends)
      on conflict (key) do update set
        resets_at = excluded.resets_at, blocked_until = excluded.blocked_until, expires_at = excluded.expires_at,
        total = excluded.total, hits = excluded.hits, ends = excluded.ends;
    end if;

    if v_counted < p_hits[i] and p_block_ms[i] = 0 then
      c.blocked_until := coalesce((select min(ends) from unnest(c.ends) ends), c.resets_at);
    end if;
    v_replies[i] := format(
      '[%s,%s,%s,%s,%s]', c.total, v_counted, least(v_counted, v_room),
      1000 * date_part('epoch', c.resets_at - v_now), 1000 * date_part('epoch', coalesce(c.blocked_until, v_now) - v_now)
    );
  end loop;
  return '[' || array_to_string(v_replies, ',') || ']';
end $$;
