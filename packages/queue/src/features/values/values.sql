-- A line for each key: its value, or nothing. So that a reply stays within 16 MB, a value that is larger
-- than its share of that gives '!', and is to be asked for with fewer others.
-- It has only the planner settings that it needs, since each costs as much as reading a value.
create or replace function pgqueue.read_values(p_keys text[]) returns text
language plpgsql stable set enable_seqscan = off set plan_cache_mode = force_generic_plan as $$
declare
  v_share integer := case when cardinality(p_keys) > 1 then 16 * 1024 * 1024 / cardinality(p_keys) end;
begin
  return array_to_string(array(
    select (
      select case when octet_length(v.value) > v_share then '!' else v.value end from pgqueue.shared_value v
      where v.key = wanted and (v.expires_at > statement_timestamp()) is not false
    )
    from unnest(p_keys) wanted
  ), e'\n', '');
end $$;

-- A JSON array of the next thousand keys that have a prefix, in order. Some may have expired.
create or replace function pgqueue.list_value_keys(p_prefix text, p_after text) returns text
language plpgsql stable :index_plans as $$
begin
  return to_json(array(
    select key from (
      select key from pgqueue.shared_value where key >= p_prefix and key > p_after order by key limit 1000
    ) following
    where starts_with(key, p_prefix)
  ));
end $$;

-- Makes one write. It returns '' if there was nothing to do, and otherwise '=' and any value for the
-- caller. An increment that SQL cannot make gives '?' and the value as it is stored. If the codec
-- has only hidden a number in that, the caller adds to it, and stores the sum by 'swap'.
create or replace function pgqueue.write_value(
  p_kind text, p_key text, p_stored text, p_number bigint, p_ttl_ms bigint
) returns text
language plpgsql as $$
declare
  v_now timestamptz := clock_timestamp();
  v_expires_at timestamptz := v_now + nullif(p_ttl_ms, 0) * interval '1 ms';
  v_value text := '';
begin
  case p_kind
    when 'set', 'setIfAbsent' then
      insert into pgqueue.shared_value as v (key, value, expires_at) values (p_key, p_stored, v_expires_at)
      on conflict (key) do update set value = excluded.value, expires_at = excluded.expires_at
        where p_kind = 'set' or v.expires_at <= v_now;
    when 'take', 'delete' then
      delete from pgqueue.shared_value where key = p_key and (expires_at > v_now) is not false
      returning case p_kind when 'take' then value else '' end into v_value;
    when 'swap' then
      update pgqueue.shared_value set value = p_number, expires_at = coalesce(expires_at, v_expires_at)
      where key = p_key and value = p_stored and (expires_at > v_now) is not false;
    when 'increment' then
      insert into pgqueue.shared_value as v (key, value, expires_at) values (p_key, p_number, v_expires_at)
      on conflict (key) do update set
        value = p_number + case when v.expires_at <= v_now then 0 else v.value::bigint end,
        expires_at = coalesce(case when v.expires_at > v_now then v.expires_at end, v_expires_at)
        where v.expires_at <= v_now
          or case when v.value ~ '^-?[0-9]{1,16}$' then abs(v.value::bigint + p_number) <= :max_safe_integer end
      returning value into v_value;
      if not found then
        return '?' || (select value from pgqueue.shared_value where key = p_key);
      end if;
  end case;
  return case when found then '=' || v_value else '' end;
end $$;

-- Makes a batch of writes, whose values are the lines of `p_stored`, and returns a line for each.
-- They go in the order of their keys, so that two batches cannot deadlock.
-- A batch that callers share waits only briefly for a row, since an open transaction may hold it.
-- `p_waits` is 'briefly' for that, 'never' for a second try, and null in a caller's transaction.
-- The line '!' means that a write was not made, for such a row or a full reply, and is to be sent again.
create or replace function pgqueue.write_values(
  p_kinds text[], p_keys text[], p_stored text, p_numbers bigint[], p_ttl_ms bigint[], p_waits text
) returns text
language plpgsql :index_plans as $$
declare
  v_lines text[] := array_fill('!'::text, array[cardinality(p_keys)]);
  v_bytes bigint := 0;
  v_held_key text;
  w record;
begin
  if p_waits is not null then
    perform set_config('lock_timeout', case p_waits when 'briefly' then '50ms' else '1ms' end, true);
  end if;
  -- Sets of distinct keys, as a cache makes them, take half the time in one statement.
  if p_waits = 'briefly' and 'set' = all (p_kinds) and (select count(distinct key collate "C") from unnest(p_keys) key) = cardinality(p_keys) then
    insert into pgqueue.shared_value (key, value, expires_at)
    select key, stored, statement_timestamp() + nullif(ttl_ms, 0) * interval '1 ms'
    from unnest(p_keys, string_to_array(p_stored, e'\n'), p_ttl_ms) given (key, stored, ttl_ms)
    order by key collate "C"
    on conflict (key) do update set value = excluded.value, expires_at = excluded.expires_at;
    return repeat(e'=\n', cardinality(p_keys));
  end if;
  for w in
    select * from unnest(p_kinds, p_keys, string_to_array(p_stored, e'\n'), p_numbers, p_ttl_ms)
      with ordinality given (kind, key, stored, number, ttl_ms, at)
    order by key collate "C", at
  loop
    if p_waits is distinct from 'never' then
      v_lines[w.at] := pgqueue.write_value(w.kind, w.key, w.stored, w.number, w.ttl_ms);
    elsif w.key is distinct from v_held_key then
      -- A subtransaction for each write costs too much for the first try.
      begin
        v_lines[w.at] := pgqueue.write_value(w.kind, w.key, w.stored, w.number, w.ttl_ms);
      exception when lock_not_available then
        v_held_key := w.key;
      end;
    end if;
    v_bytes := v_bytes + octet_length(v_lines[w.at]);
    exit when v_bytes > 16 * 1024 * 1024 and p_waits is not null;
  end loop;
  return array_to_string(v_lines, e'\n');
end $$;
