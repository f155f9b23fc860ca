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
