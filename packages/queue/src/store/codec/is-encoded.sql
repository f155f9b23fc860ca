-- Whether an error's message is encoded, or JSON holds an encoded value. The marks are those of codec.ts.
create or replace function pgqueue.is_encoded(p_text text) returns boolean
language sql immutable as $$
  select starts_with(p_text, e'pg-queue:encoded:\x1f') or strpos(p_text, e'"\\u0070g-queue:encoded:\\u001f') > 0
$$;
