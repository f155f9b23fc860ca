-- Locks the next due jobs of one lane, after `p_cursor`: [run_at in microseconds, id].
-- The batch is `cut` where it has used up `p_bytes`, or before a job on its last attempt that would
-- not get one of the `p_free` slots: a crash must not spend a last attempt in a buffer.
create or replace function pgqueue.lock_lane(
  p_queue text, p_priority integer, p_group text, p_cursor jsonb, p_now timestamptz,
  p_limit integer, p_free integer, p_bytes bigint, p_max_attempts integer,
  out tids tid[], out bytes bigint, out cut boolean, out next_cursor jsonb
)
language plpgsql as $$
declare
  v_after_time timestamptz := coalesce(pgqueue.from_micros((p_cursor -> 0)::bigint), '-infinity');
  v_after_id bigint := coalesce((p_cursor -> 1)::bigint, 0);
  v_has_last_attempt boolean;
  v_keep integer;
begin
  select coalesce(array_agg(ctid), '{}'), coalesce(sum(payload_bytes), 0), bool_or(is_last)
  into tids, bytes, v_has_last_attempt
  from (
    select ctid, payload_bytes, attempt + 1 >= coalesce(max_attempts, p_max_attempts) as is_last
    from pgqueue.job
    where queue = p_queue and priority = p_priority and group_key = p_group
      and (run_at, id) > (v_after_time, v_after_id) and run_at <= p_now
      and gate is null and process_id is null
    order by run_at, id
    limit p_limit
    for update skip locked
  ) locked;

  if bytes > p_bytes or (v_has_last_attempt and cardinality(tids) > p_free) then
    select position - 1, bytes_before into v_keep, bytes
    from (
      select
        t.position,
        j.attempt + 1 >= coalesce(j.max_attempts, p_max_attempts) as is_last,
        sum(j.payload_bytes) over (order by t.position) - j.payload_bytes as bytes_before
      from unnest(tids) with ordinality t (tid, position)
      join pgqueue.job j on j.ctid = t.tid
    ) batch
    where bytes_before >= p_bytes or (is_last and position > p_free)
    order by position
    limit 1;

    if found then
      tids := tids[:v_keep];
    else
      select sum(payload_bytes) into bytes from pgqueue.job where ctid = any (tids);
    end if;
  end if;
  cut := v_keep is not null;

  if cardinality(tids) > 0 then
    select jsonb_build_array(pgqueue.to_micros(run_at), id) into next_cursor
    from pgqueue.job where ctid = tids[cardinality(tids)];
  else
    next_cursor := p_cursor;
  end if;
end $$;
