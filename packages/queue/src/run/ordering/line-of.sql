-- The number of an ordering key's line. An index on one number is several times cheaper than one on
-- three texts. If two keys ever had the same number, their jobs would share a line and still keep their
-- order.
create or replace function pgqueue.line_of(p_queue text, p_group text, p_key text) returns bigint
language sql immutable as $$
  select hashtextextended(p_key, hashtextextended(p_group, hashtextextended(p_queue, 0)))
$$;
