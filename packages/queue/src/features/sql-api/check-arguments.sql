-- Refuses a SQL caller's input. The error's detail is the code that a PgQueueError would have.
create or replace function pgqueue.refuse(p_code text, p_message text) returns void
language plpgsql as $$
begin
  raise invalid_parameter_value using message = p_message, detail = p_code;
end $$;

-- A value as errors name it. Objects and URLs may hold credentials or payloads.
create or replace function pgqueue.show_value(p_value jsonb) returns text
language sql immutable as $$
  select case
    when p_value is null then 'nothing'
    when jsonb_typeof(p_value) in ('object', 'array') then 'an ' || jsonb_typeof(p_value)
    when strpos(p_value #>> '{}', '://') > 0 then 'a URL'
    when length(p_value #>> '{}') > 60
      then format('a %s of %s characters', jsonb_typeof(p_value), length(p_value #>> '{}'))
    else p_value::text
  end
$$;

create or replace function pgqueue.refuse_option(
  p_name text, p_expected text, p_value jsonb, p_code text default 'INVALID_OPTION'
) returns void
language sql as $$
  select pgqueue.refuse(
    p_code, format('%s must be %s, but got %s.', p_name, p_expected, pgqueue.show_value(p_value))
  )
$$;

-- Holds a payload or a result to the default limits of common/src/json.ts.
create or replace function pgqueue.checked_json(p_value json, p_subject text, p_code text) returns json
language plpgsql as $$
declare
  c_max_bytes constant integer := :max_payload_bytes;
  v_text text := p_value;
begin
  if p_value is null then
    perform pgqueue.refuse(p_code, p_subject || ' is SQL NULL. For the JSON null, pass ''null''.');
  elsif octet_length(v_text) > c_max_bytes then
    perform pgqueue.refuse('PAYLOAD_TOO_LARGE', format(
      '%s is larger than the limit of %s bytes. Store the data elsewhere and pass its key.',
      p_subject, c_max_bytes
    ));
  elsif octet_length(v_text) > 2 * :max_json_depth
    and octet_length(v_text) - octet_length(replace(replace(v_text, '[', ''), '{', '')) > :max_json_depth
  then
    -- jsonb refuses some Unicode escapes, so each becomes an escaped newline and four characters.
    if jsonb_path_exists(
      replace(v_text, chr(92) || 'u', chr(92) || 'n')::jsonb,
      'strict $.**{:max_json_depth} ? (@.type() == "object" || @.type() == "array")'
    ) then
      perform pgqueue.refuse(p_code, p_subject || ' is nested deeper than :max_json_depth levels.');
    end if;
  end if;
  return p_value;
end $$;

-- Whole milliseconds from an interval, within the range of checked_duration.
create or replace function pgqueue.checked_interval(p_value interval, p_name text, p_min integer)
returns bigint
language plpgsql as $$
declare
  v_ms numeric := 1000 * extract(epoch from p_value);
begin
  if (v_ms between p_min and :max_duration_ms) is not true then
    perform pgqueue.refuse_option(p_name, format('from %s ms to %s ms', p_min, :max_duration_ms), to_jsonb(p_value));
  end if;
  return ceil(v_ms);
end $$;
