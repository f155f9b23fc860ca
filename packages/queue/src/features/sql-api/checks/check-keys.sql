-- Refuses anything but an object with known keys, and names the nearest key for a typo.
create or replace function pgqueue.check_keys(p_value jsonb, p_name text, p_known text[])
returns void
language plpgsql as $$
declare
  v_key text;
  v_nearest text;
begin
  if jsonb_typeof(p_value) <> 'object' then
    perform pgqueue.refuse_option(p_name, 'an object', p_value);
  end if;
  if p_value - p_known = '{}' then
    return;
  end if;

  v_key := (select jsonb_object_keys(p_value - p_known) limit 1);
  select known into v_nearest
  from unnest(p_known) known, pgqueue.edit_distance(lower(left(v_key, 100)), lower(known)) distance
  where distance <= greatest(2, length(left(v_key, 100)) / 3)
  order by distance
  limit 1;
  perform pgqueue.refuse('INVALID_OPTION', format(
    '%s has no option %s. %s', p_name, pgqueue.show_value(to_jsonb(v_key)), coalesce(
      'Did you mean "' || v_nearest || '"?',
      'Expected one of: ' || array_to_string(p_known, ', ') || '.'
    )
  ));
end $$;
