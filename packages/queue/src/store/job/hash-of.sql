-- The number that stands for a queue's name in the indexes job_ready and job_grouped. Queries give
-- both: the hash for the index, and the name in case two queues should ever have the same hash.
create or replace function pgqueue.hash_of(p_queue text) returns bigint
language sql immutable as $$
  select hashtextextended(p_queue, 0)
$$;
