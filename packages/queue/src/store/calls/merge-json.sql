-- One object with the members of all these, none of which may be empty. It joins their text, since
-- taking json apart fails on a NUL in it, and jsonb would respell what a codec has encoded.
create or replace function pgqueue.merge_json(variadic p_objects json[]) returns json
language sql immutable as $$
  select ('{' || string_agg(left(substr(part::text, 2), -1), ', ') || '}')::json from unnest(p_objects) part
$$;
