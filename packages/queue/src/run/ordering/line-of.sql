-- The line of an ordering key. A number makes its index several times cheaper than three texts.
-- If two keys ever had the same one, their jobs would only take turns.
create or replace function pgqueue.line_of(p_queue text, p_group text, p_key text) returns bigint
language sql immutable as $$
  select hashtextextended(p_key, hashtextextended(p_group, hashtextextended(p_queue, 0)))
$$;
