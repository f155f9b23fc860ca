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
