-- The rules of common/src/options/, for SQL callers. Each gives null for an option that is not set.

create or replace function pgqueue.checked_integer(
  p_value jsonb, p_name text, p_min integer, p_max integer
) returns integer
language plpgsql strict as $$
declare
  v_number numeric := case jsonb_typeof(p_value) when 'number' then p_value::numeric end;
begin
  if (v_number = trunc(v_number) and v_number between p_min and p_max) is not true then
    perform pgqueue.refuse_option(p_name, format('a whole number from %s to %s', p_min, p_max), p_value);
  end if;
  return v_number;
end $$;

create or replace function pgqueue.checked_text(
  p_value jsonb, p_name text, p_max_bytes integer, p_code text default 'INVALID_OPTION'
) returns text
language plpgsql strict as $$
begin
  if jsonb_typeof(p_value) <> 'string' or octet_length(p_value #>> '{}') not between 1 and p_max_bytes then
    perform pgqueue.refuse_option(p_name, format(
      'text of 1 to %s bytes, without NUL or half a surrogate pair', p_max_bytes
    ), p_value, p_code);
  end if;
  return p_value #>> '{}';
end $$;

create or replace function pgqueue.checked_queue_name(p_queue text) returns text
language plpgsql as $$
begin
  return pgqueue.checked_text(
    coalesce(to_jsonb(p_queue), 'null'), 'A queue name', :max_queue_name_bytes, 'INVALID_NAME'
  );
end $$;
