-- A job's id as JSON, for replies that hold many. It is a number while JavaScript can read that exactly,
-- because JSON.parse takes ten times as long over a short string.
create or replace function pgqueue.id_json(p_id bigint) returns text
language sql immutable as $$
  select case when p_id <= :max_safe_integer then p_id::text else '"' || p_id::text || '"' end
$$;
