-- Checks a SQL caller's options, and gives them as insert_with_options reads them. The checks are
-- made from the table of options in enqueue-options.ts: they read `v_given` and add to `v_stored`.
-- `p_name` is the public function's, for errors.
create or replace function pgqueue.stored_options(p_options json, p_name text) returns jsonb
language plpgsql as $$
declare
  v_given jsonb := pgqueue.given_options(p_options, p_name);
  v_stored jsonb := '{}';
begin
  if v_given <> '{}' then
    :check_job_options
  end if;
  return v_stored;
end $$;

-- Options as jsonb. Only a Unicode escape can fail the cast, and to catch its error costs a subtransaction.
create or replace function pgqueue.given_options(p_options json, p_name text) returns jsonb
language sql as $$
  select case
    when strpos(p_options::text, chr(92) || 'u') > 0 then pgqueue.escaped_options(p_options, p_name)
    else coalesce(p_options::jsonb, '{}')
  end
$$;

create or replace function pgqueue.escaped_options(p_options json, p_name text) returns jsonb
language plpgsql as $$
begin
  return p_options::jsonb;
exception when untranslatable_character or invalid_text_representation then
  perform pgqueue.refuse('INVALID_OPTION', format('The options of %s hold NUL or half a surrogate pair.', p_name));
end $$;

-- Whether a value is an object with only known keys, and with all the required ones.
create or replace function pgqueue.has_keys(p_value jsonb, p_known text[], p_required text[]) returns boolean
language sql immutable as $$
  select case
    when jsonb_typeof(p_value) = 'object' then p_value - p_known = '{}' and p_value ?& p_required
    else false
  end
$$;

-- Refuses a value for which has_keys is false, and says why.
create or replace function pgqueue.refuse_keys(p_value jsonb, p_name text, p_known text[], p_required text[])
returns void
language plpgsql as $$
begin
  if jsonb_typeof(p_value) <> 'object' then
    perform pgqueue.refuse_option(p_name, 'an object', p_value);
  end if;
  perform pgqueue.refuse('INVALID_OPTION', format(
    '%s has no option %s. Expected one of: %s.',
    p_name, pgqueue.show_value(to_jsonb(key)), array_to_string(p_known, ', ')
  ))
  from jsonb_object_keys(p_value - p_known) key;
  perform pgqueue.refuse_option(p_name || '.' || key, 'set', null)
  from unnest(p_required) key where not p_value ? key;
end $$;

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
language sql as $$
  select case
    when octet_length(p_queue) between 1 and :max_queue_name_bytes then p_queue
    else pgqueue.checked_text(coalesce(to_jsonb(p_queue), 'null'), 'A queue name', :max_queue_name_bytes, 'INVALID_NAME')
  end
$$;

create or replace function pgqueue.checked_choice(p_value jsonb, p_name text, p_words text[]) returns text
language plpgsql strict as $$
begin
  if (p_value #>> '{}' = any (p_words)) is not true then
    perform pgqueue.refuse_option(p_name, 'one of ' || array_to_string(p_words, ', '), p_value);
  end if;
  return p_value #>> '{}';
end $$;

create or replace function pgqueue.checked_flag(p_value jsonb, p_name text) returns boolean
language plpgsql strict as $$
begin
  if jsonb_typeof(p_value) <> 'boolean' then
    perform pgqueue.refuse_option(p_name, 'true or false', p_value);
  end if;
  return p_value::boolean;
end $$;

-- Whole milliseconds, from a number or from text as the `ms` package reads it: see duration.ts.
create or replace function pgqueue.checked_duration(
  p_value jsonb, p_name text, p_min bigint, p_max bigint, p_expected text
) returns bigint
language plpgsql strict as $$
declare
  v_text text := lower((p_value #>> '{}') collate "C");
  v_unit text := ltrim(v_text, '-.0123456789 ');
  v_ms float8;
begin
  if jsonb_typeof(p_value) = 'number' then
    if p_value::numeric between p_min and p_max then
      return ceil(p_value::numeric);
    end if;
  elsif jsonb_typeof(p_value) = 'string' and length(v_text) <= 100
    and v_text ~ '^-?[0-9]*[.]?[0-9]+ *[a-z]*$'
  then
    v_ms := left(v_text, length(v_text) - length(v_unit))::float8 * (:ms_per_unit -> v_unit)::float8;
    if v_ms between p_min and p_max then
      return floor(v_ms + 0.5);
    end if;
  end if;
  perform pgqueue.refuse_option(p_name, p_expected, p_value);
end $$;

-- A time from ISO 8601 text with its offset, to the millisecond. `p_pattern` captures the day, the
-- time of day and the offset. Each is cast by itself, since a cast of the whole would refuse an offset
-- above 15 hours.
create or replace function pgqueue.checked_time(p_value jsonb, p_name text, p_pattern text)
returns timestamptz
language plpgsql strict as $$
declare
  v_parts text[] := regexp_match(p_value #>> '{}', p_pattern);
  v_utc timestamp;
begin
  begin
    v_utc := v_parts[1]::date + left(v_parts[2], 12)::time - coalesce(v_parts[3], '0')::interval;
  exception when datetime_field_overflow then
    v_utc := null;
  end;
  if (extract(year from v_utc) between 1 and 9999) is not true then
    perform pgqueue.refuse_option(
      p_name, 'a time before the year 10000, as text such as ''2030-01-31T09:00:00Z''', p_value
    );
  end if;
  return v_utc at time zone 'UTC';
end $$;

-- A list of at most `p_most` texts. Repeats are dropped.
create or replace function pgqueue.checked_text_list(
  p_value jsonb, p_name text, p_most integer, p_max_bytes integer
) returns jsonb
language plpgsql strict as $$
begin
  if (case jsonb_typeof(p_value) when 'array' then jsonb_array_length(p_value) > p_most else true end) then
    perform pgqueue.refuse_option(p_name, format('a list of at most %s texts', p_most), p_value);
  end if;
  return to_jsonb(array(
    select pgqueue.checked_text(item, format('%s[%s]', p_name, position - 1), p_max_bytes)
    from jsonb_array_elements(p_value) with ordinality given (item, position)
    group by 1
    order by min(position)
  ));
end $$;

-- An object of texts, whose keys and values add up to at most `p_max_bytes`.
create or replace function pgqueue.checked_meta(p_value jsonb, p_name text, p_max_bytes integer)
returns jsonb
language plpgsql strict as $$
begin
  if jsonb_typeof(p_value) <> 'object' then
    perform pgqueue.refuse_option(p_name, 'an object', p_value);
  end if;
  perform pgqueue.refuse_option(
    p_name || '.' || left(key, 60), 'text without NUL or half a surrogate pair', value
  )
  from jsonb_each(p_value) where jsonb_typeof(value) <> 'string';
  if (select sum(octet_length(key || value)) from jsonb_each_text(p_value)) > p_max_bytes then
    perform pgqueue.refuse_option(p_name, format('at most %s bytes', p_max_bytes), p_value);
  end if;
  return p_value;
end $$;
