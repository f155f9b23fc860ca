-- The newest segment of one key. It is inlined into its callers. Comparing with a range keeps the
-- key in the order by, which only the index on keys can give: the primary key would have to pass
-- the segments of every other key.
create or replace function pgqueue.last_segment(p_channel text, p_key text)
returns table (last_id bigint)
language sql stable as $$
  select s.last_id from pgqueue.channel_segment s
  where s.key >= p_key and s.key <= p_key and s.channel = p_channel
  order by s.key desc, s.last_id desc limit 1
$$;
