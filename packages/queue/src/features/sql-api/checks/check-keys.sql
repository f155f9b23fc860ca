-- Whether a value is an object with only known keys, and with all the required ones.
create or replace function pgqueue.has_keys(p_value jsonb, p_known text[], p_required text[]) returns boolean
language sql immutable as $$
  select case
    when jsonb_typeof(p_value) = 'object' then p_value - p_known = '{}' and p_value ?& p_required
    else false
  end
$$;

-- Refuses a value for which has_keys is false, and says why.
create or replace function pgqueue.refuse_keys(p_value jsonb, p_name text, p_known text[], p_required text[])
returns void
language plpgsql as $$
begin
  if jsonb_typeof(p_value) <> 'object' then
    perform pgqueue.refuse_option(p_name, 'an object', p_value);
  end if;
  perform pgqueue.refuse('INVALID_OPTION', format(
    '%s has no option %s. Expected one of: %s.',
    p_name, pgqueue.show_value(to_jsonb(key)), array_to_string(p_known, ', ')
  ))
  from jsonb_object_keys(p_value - p_known) key;
  perform pgqueue.refuse_option(p_name || '.' || key, 'set', null)
  from unnest(p_required) key where not p_value ? key;
end $$;
