-- Whether a value's JSON, or an error's message, holds what a codec wrote. The mark is ENCODED in codec.ts.
create or replace function pgqueue.is_encoded(p_text text) returns boolean
language sql immutable as $$
  select strpos(p_text, 'pg-queue:encoded:') > 0
$$;
