-- For each priority of a queue: a row with its first waiting ungrouped job, due or not, and a row with
-- no job if any group has work. Each loop steps from one priority to the next with one index look-up.
-- It uses no cursor and so reads past every dead index entry: callers that repeat it keep to a time
-- budget.
create or replace function pgqueue.lane_fronts(p_queue text)
returns table (priority integer, run_at timestamptz, id bigint)
language plpgsql stable as $$
declare
  c_hash constant bigint := pgqueue.hash_of(p_queue);
begin
  priority := -32769;
  loop
    select j.priority, j.run_at, j.id into priority, run_at, id
    from pgqueue.job j
    where j.queue_hash = c_hash and j.queue = p_queue and j.group_key = ''
      and j.priority > lane_fronts.priority and j.gate is null and j.process_id is null
    order by j.priority, j.run_at, j.id
    limit 1;
    exit when not found;
    return next;
  end loop;

  priority := -32769;
  loop
    select j.priority into priority
    from pgqueue.job j
    where j.queue_hash = c_hash and j.queue = p_queue and j.group_key > ''
      and j.priority > lane_fronts.priority and j.gate is null and j.process_id is null
    order by j.priority
    limit 1;
    exit when not found;
    return next;
  end loop;
end $$;
