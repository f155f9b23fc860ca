-- A time from ISO 8601 text with its offset, to the millisecond. It is put together by hand because
-- a cast takes words, leap seconds and text without an offset, and refuses offsets above 15 hours.
create or replace function pgqueue.checked_time(p_value jsonb, p_name text) returns timestamptz
language plpgsql strict as $$
declare
  v_parts text[] := regexp_match(p_value #>> '{}',
    '^([0-9]{4})-(0[1-9]|1[0-2])-([0-3][0-9])'
    'T((?:[01][0-9]|2[0-3]):[0-5][0-9](?::[0-5][0-9](?:[.][0-9]+)?)?|24:00(?::00(?:[.]0+)?)?)'
    '(?:Z|([+-](?:[01][0-9]|2[0-3]):[0-5][0-9]))$'
  );
  -- The calendar repeats every 400 years, and make_date knows no year 0.
  v_day date := make_date(v_parts[1]::integer + 400, v_parts[2]::integer, 1) - 146097
    + v_parts[3]::integer - 1;
  v_utc timestamp := v_day + left(v_parts[4], 12)::interval - coalesce(v_parts[5], '0')::interval;
begin
  if (
    extract(day from v_day) = v_parts[3]::integer and extract(year from v_utc) between 1 and 9999
  ) is not true then
    perform pgqueue.refuse_option(
      p_name, 'a time before the year 10000, as text such as ''2030-01-31T09:00:00Z''', p_value
    );
  end if;
  return v_utc at time zone 'UTC';
end $$;
