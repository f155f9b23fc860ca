-- Whole milliseconds, from a number or from text as the `ms` package reads it: see duration.ts.
create or replace function pgqueue.checked_duration(p_value jsonb, p_name text, p_min integer default 0)
returns bigint
language plpgsql strict as $$
declare
  c_max constant bigint := 3155760000000;
  v_text text := lower((p_value #>> '{}') collate "C");
  v_unit text;
  v_ms float8;
begin
  if jsonb_typeof(p_value) = 'number' then
    if p_value::numeric between p_min and c_max then
      return ceil(p_value::numeric);
    end if;
  elsif jsonb_typeof(p_value) = 'string' and length(v_text) <= 100
    and v_text ~ '^-?[0-9]*[.]?[0-9]+ *[a-z]*$'
  then
    v_unit := ltrim(v_text, '-.0123456789 ');
    v_ms := left(v_text, length(v_text) - length(v_unit))::float8 * case
      when v_unit in ('', 'ms', 'msec', 'msecs', 'millisecond', 'milliseconds') then 1
      when v_unit in ('s', 'sec', 'secs', 'second', 'seconds') then 1000
      when v_unit in ('m', 'min', 'mins', 'minute', 'minutes') then 60000
      when v_unit in ('h', 'hr', 'hrs', 'hour', 'hours') then 3600000
      when v_unit in ('d', 'day', 'days') then 86400000
      when v_unit in ('w', 'week', 'weeks') then 604800000
      when v_unit in ('y', 'yr', 'yrs', 'year', 'years') then 31557600000
    end;
    if v_ms between p_min and c_max then
      return floor(v_ms + 0.5);
    end if;
  end if;
  perform pgqueue.refuse_option(
    p_name, format('milliseconds or text such as ''30s'', from %sms to 36525d', p_min), p_value
  );
end $$;
