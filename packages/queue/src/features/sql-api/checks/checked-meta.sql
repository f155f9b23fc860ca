-- An object of texts, whose keys and values add up to at most `p_max_bytes`.
create or replace function pgqueue.checked_meta(p_value jsonb, p_name text, p_max_bytes integer)
returns jsonb
language plpgsql strict as $$
begin
  if jsonb_typeof(p_value) <> 'object' then
    perform pgqueue.refuse_option(p_name, 'an object', p_value);
  end if;
  perform pgqueue.refuse_option(
    p_name || '.' || left(key, 60), 'text without NUL or half a surrogate pair', value
  )
  from jsonb_each(p_value) where jsonb_typeof(value) <> 'string';
  if (select sum(octet_length(key || value)) from jsonb_each_text(p_value)) > p_max_bytes then
    perform pgqueue.refuse_option(p_name, format('at most %s bytes', p_max_bytes), p_value);
  end if;
  return p_value;
end $$;
