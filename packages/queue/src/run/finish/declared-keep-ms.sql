-- How long to keep a job that ends before any claim has stamped its handler's options on it.
create or replace function pgqueue.declared_keep_ms(p_queue text) returns bigint
language plpgsql stable as $$
begin
  return coalesce(
    (select (declared -> 'keepMs')::bigint from pgqueue.policy where queue = p_queue and group_key = ''),
    :default_keep_ms
  );
end $$;
