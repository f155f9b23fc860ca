-- The queues that get a job for a topic, each once however many of its subscriptions match.
create or replace function pgqueue.subscribers_of(p_topic text) returns table (queue text)
language sql stable as $$
  select queue from pgqueue.subscription where pattern = p_topic and ended_at is null
  union
  select queue from pgqueue.subscription
  where regex is not null and ended_at is null
    -- A session keeps only 32 regular expressions compiled, so most are ruled out by their start.
    and case when starts_with(p_topic || '.', split_part(pattern, '*', 1)) then p_topic || '.' ~ regex end
$$;
