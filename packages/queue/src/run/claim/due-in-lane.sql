-- Locks the first `p_limit` due jobs of a lane after its cursor, [run_at in microseconds, id].
-- Grouped and ungrouped jobs have an index each, and so a statement each.
create or replace function pgqueue.due_in_lane(
  p_queue text, p_priority integer, p_group text, p_cursor jsonb,
  p_now timestamptz, p_limit integer, p_max_attempts integer
) returns table (tid tid, bytes integer, is_last_attempt boolean)
language plpgsql as $$
declare
  c_hash constant bigint := pgqueue.hash_of(p_queue);
  c_after_time constant timestamptz := pgqueue.from_micros(coalesce((p_cursor ->> 0)::bigint, 0));
  c_after_id constant bigint := coalesce((p_cursor ->> 1)::bigint, 0);
begin
  if p_group = '' then
    return query
      select ctid, payload_bytes, attempt + 1 >= coalesce(max_attempts, p_max_attempts)
      from pgqueue.job
      where queue_hash = c_hash and queue = p_queue and priority = p_priority and group_key = ''
        and (run_at, id) > (c_after_time, c_after_id) and run_at <= p_now
        and gate is null and process_id is null
      order by run_at, id
      limit p_limit
      for update skip locked;
  else
    return query
      select ctid, payload_bytes, attempt + 1 >= coalesce(max_attempts, p_max_attempts)
      from pgqueue.job
      where queue_hash = c_hash and queue = p_queue and priority = p_priority
        -- `group_key > ''` repeats the predicate of job_grouped. A cached plan cannot infer it from a
        -- parameter, and without it could not use that index.
        and group_key > '' and group_key = p_group
        and (run_at, id) > (c_after_time, c_after_id) and run_at <= p_now
        and gate is null and process_id is null
      order by run_at, id
      limit p_limit
      for update skip locked;
  end if;
end $$;
