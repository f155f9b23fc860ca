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
