-- The last by name of the groups that have jobs waiting at one priority, as one row or none. It is a
-- single select that returns a table, because the planner inlines such a function into its caller.
create or replace function pgqueue.last_group(p_queue text, p_priority integer)
returns table (group_key text)
language sql stable as $$
  select group_key from pgqueue.job
  where queue_hash = pgqueue.hash_of(p_queue) and queue = p_queue and priority = p_priority
    and group_key > '' and gate is null and process_id is null
  order by group_key desc
  limit 1
$$;
