-- Whole milliseconds from an interval, within the range of checked_duration.
create or replace function pgqueue.checked_interval(p_value interval, p_name text, p_min integer)
returns bigint
language plpgsql as $$
begin
  if (p_value between p_min * interval '1 ms' and interval '100 years') is not true then
    perform pgqueue.refuse_option(p_name, format('from %s ms to 100 years', p_min), to_jsonb(p_value));
  end if;
  return ceil(1000 * extract(epoch from p_value));
end $$;
