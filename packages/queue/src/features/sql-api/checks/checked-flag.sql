create or replace function pgqueue.checked_flag(p_value jsonb, p_name text) returns boolean
language plpgsql strict as $$
begin
  if jsonb_typeof(p_value) <> 'boolean' then
    perform pgqueue.refuse_option(p_name, 'true or false', p_value);
  end if;
  return p_value::boolean;
end $$;
