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
