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
