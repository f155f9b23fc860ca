-- One object with the members of all these, none of which may be empty. It joins their text, since
-- taking json apart fails on a NUL in it, and jsonb would respell what a codec has encoded.
create or replace function pgqueue.merge_json(variadic p_objects json[]) returns json
language sql immutable as $$
  select ('{' || string_agg(left(substr(part::text, 2), -1), ', ') || '}')::json from unnest(p_objects) part
$$;

-- Whether an error's message is encoded, or JSON holds an encoded value. The marks are those of codec.ts.
create or replace function pgqueue.is_encoded(p_text text) returns boolean
language sql immutable as $$
  select starts_with(p_text, e'pg-queue:encoded:\x1f') or strpos(p_text, e'"\\u0070g-queue:encoded:\\u001f') > 0
$$;
