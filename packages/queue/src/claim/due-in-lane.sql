-- Locks the first `p_limit` due jobs of a lane after its cursor, [run_at in microseconds, id].
-- It is declared stable only so that the planner folds it into its caller. There `p_is_grouped`
-- must be a constant, which chooses the index.
create or replace function pgqueue.due_in_lane(
  p_queue text, p_priority integer, p_group text, p_is_grouped boolean, p_cursor jsonb,
  p_now timestamptz, p_limit integer, p_max_attempts integer
) returns table (tid tid, bytes integer, is_last_attempt boolean)
language sql stable as $$
  select ctid, payload_bytes, attempt + 1 >= coalesce(max_attempts, p_max_attempts)
  from pgqueue.job
  where queue_hash = pgqueue.hash_of(p_queue) and queue = p_queue and priority = p_priority
    and case when p_is_grouped then group_key > '' and group_key = p_group else group_key = '' end
    and (run_at, id) > (
      pgqueue.from_micros(coalesce((p_cursor -> 0)::bigint, 0)), coalesce((p_cursor -> 1)::bigint, 0)
    )
    and run_at <= p_now and gate is null and process_id is null
  order by run_at, id
  limit p_limit
  for update skip locked
$$;
