-- The most urgent priority in a range at which a queue has jobs waiting in a lane, as one row. It is a
-- single select that returns a table, because the planner inlines such a function into its caller. Each
-- half repeats the predicate of one partial index, job_ready or job_grouped, so that it can use it.
create or replace function pgqueue.first_priority(p_queue text, p_after integer, p_before integer)
returns table (priority smallint)
language sql stable as $$
  select least((
    select priority from pgqueue.job
    where queue_hash = pgqueue.hash_of(p_queue) and queue = p_queue and group_key = ''
      and priority > p_after and priority < p_before and gate is null and process_id is null
    order by priority
    limit 1
  ), (
    select priority from pgqueue.job
    where queue_hash = pgqueue.hash_of(p_queue) and queue = p_queue and group_key > ''
      and priority > p_after and priority < p_before and gate is null and process_id is null
    order by priority
    limit 1
  ))
$$;
