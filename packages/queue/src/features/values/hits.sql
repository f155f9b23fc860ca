-- The counts of @nestjs/throttler, by the rules of its own storage. A hit counts for its ttl. The one
-- that goes over the limit begins a block, during which none counts, and after which all are forgotten.
-- With no block, a hit over the limit is only refused.

-- Counts hits of one key, and gives its item of the reply of count_hits.
create or replace function pgqueue.count_key_hits(
  p_key bigint, p_hits integer, p_limit integer, p_ttl_ms bigint, p_block_ms bigint, p_now timestamptz
) returns text
language plpgsql as $$
declare
  c_range constant bigint := 2 ^ 38;
  v_end timestamptz := p_now + p_ttl_ms * interval '1 ms';
  c pgqueue.hit_count;
  v_room integer;
  v_counted integer;
  v_last integer;
begin
  select * into c from pgqueue.hit_count where key = p_key;
  if c.key is null then
    -- Keys are spread evenly, so a cap of 64 on each of 16,384 ranges bounds the table without counting it.
    perform from pgqueue.hit_count where key between p_key & -c_range and p_key | (c_range - 1) offset 63 limit 1;
    if found then
      return 'null';
    end if;
  end if;

  if c.key is null or (c.blocked_until <= p_now and p_block_ms > 0) then
    c := row(p_key, coalesce(c.resets_at, p_now), null, coalesce(c.expires_at, p_now), 0, '{}', '{}');
  elsif p_now >= any (c.ends) then
    select coalesce(sum(hits), 0), coalesce(array_agg(hits), '{}'), coalesce(array_agg(ends), '{}')
    into c.total, c.hits, c.ends
    from unnest(c.hits, c.ends) entry (hits, ends) where ends > p_now;
  end if;

  v_room := greatest(p_limit - c.total, 0);
  if p_block_ms = 0 then
    v_counted := least(p_hits, v_room);
  elsif c.blocked_until is null then
    v_counted := least(p_hits, v_room + 1);
    c.blocked_until := case when v_counted > v_room then p_now + p_block_ms * interval '1 ms' end;
  else
    v_counted := 0;
  end if;

  if v_counted > 0 then
    v_last := cardinality(c.ends);
    -- A row stays small under any limit: beyond 100 entries, hits in the same fiftieth of the ttl
    -- share one, and count until the last of them ends.
    if v_last >= 150 or v_last >= 100
      and pgqueue.epoch_ms(c.ends[v_last]) / (p_ttl_ms / 50 + 1) = pgqueue.epoch_ms(v_end) / (p_ttl_ms / 50 + 1)
    then
      c.hits[v_last] := c.hits[v_last] + v_counted;
      c.ends[v_last] := greatest(c.ends[v_last], v_end);
    else
      c.hits := c.hits || v_counted;
      c.ends := c.ends || v_end;
    end if;
  end if;

  -- A flood on a key that is over its limit writes nothing.
  if v_counted > 0 or c.resets_at <= p_now then
    c.resets_at := case when c.resets_at > p_now then c.resets_at else v_end end;
    -- Moving the expiry writes to the indexes, so it is moved further than is needed, and seldom.
    if c.expires_at < greatest(v_end, c.blocked_until) then
      c.expires_at := greatest(v_end, c.blocked_until) + p_ttl_ms / 4 * interval '1 ms';
    end if;
    insert into pgqueue.hit_count
    values (c.key, c.resets_at, c.blocked_until, c.expires_at, c.total + v_counted, c.hits, c.ends)
    on conflict (key) do update set
      resets_at = excluded.resets_at, blocked_until = excluded.blocked_until, expires_at = excluded.expires_at,
      total = excluded.total, hits = excluded.hits, ends = excluded.ends;
  end if;

  if v_counted < p_hits and p_block_ms = 0 then
    c.blocked_until := coalesce((select min(ends) from unnest(c.ends) ends), c.resets_at);
  end if;
  return format(
    '[%s,%s,%s,%s,%s]', c.total, v_counted, least(v_counted, v_room),
    1000 * date_part('epoch', c.resets_at - p_now), 1000 * date_part('epoch', coalesce(c.blocked_until, p_now) - p_now)
  );
end $$;

-- The arrays have an item for each key, which gets `p_hits` hits. The reply has one too: [the total
-- before, how many were counted, how many may pass, ms until the reset, ms until the next may pass].
-- It is null for a new key that the table has no room for.
create or replace function pgqueue.count_hits(
  p_keys bigint[], p_hits integer[], p_limits integer[], p_ttl_ms bigint[], p_block_ms bigint[]
) returns json
language plpgsql :pinned_plans set enable_hashjoin = off set enable_mergejoin = off as $$
declare
  v_now timestamptz;
  v_replies text[] := array_fill(null::text, array[cardinality(p_keys)]);
  v_done record;
begin
  -- A crash of Postgres may forget the last moment's hits. In return no request waits for the disk,
  -- and one lock for all keys is held so briefly that it costs less than a lock for each.
  perform set_config('synchronous_commit', 'off', true), pg_advisory_xact_lock(hashtext('pgqueue:hits'), 0);
  v_now := clock_timestamp();

  -- The short way, at a quarter of the cost: the keys whose hits all pass, and only add an entry.
  for v_done in
    update pgqueue.hit_count c
    set total = c.total + g.hits, hits = c.hits || g.hits, ends = c.ends || (v_now + g.ttl_ms * interval '1 ms')
    from unnest(p_keys, p_hits, p_limits, p_ttl_ms) with ordinality g (key, hits, most, ttl_ms, at)
    where c.key = g.key and c.blocked_until is null and c.total + g.hits <= g.most
      and cardinality(c.ends) < 100 and v_now < all (c.ends) and v_now < c.resets_at
      and c.expires_at - g.ttl_ms * interval '1 ms' >= v_now
    returning g.at, concat(
      '[', c.total - g.hits, ',', g.hits, ',', g.hits, ',', 1000 * date_part('epoch', c.resets_at - v_now), ',0]'
    ) as reply
  loop
    v_replies[v_done.at] := v_done.reply;
  end loop;

  for i in 1 .. cardinality(p_keys) loop
    continue when v_replies[i] is not null;
    v_replies[i] := pgqueue.count_key_hits(p_keys[i], p_hits[i], p_limits[i], p_ttl_ms[i], p_block_ms[i], v_now);
  end loop;
  return '[' || array_to_string(v_replies, ',') || ']';
end $$;
