-- Locks up to `p_limit` due jobs from one priority's lanes in the order given: from each its share,
-- after its cursor, [run_at in microseconds, id]. `lanes` has each job's position in `p_groups`.
-- The batch is `cut` where it has used up `p_bytes`, or before a job on its last attempt that would
-- not get one of the `p_free` slots: a crash must not spend a last attempt in a buffer.
create or replace function pgqueue.lock_lanes(
  p_queue text, p_priority integer, p_groups text[], p_shares integer[], p_cursors jsonb,
  p_now timestamptz, p_limit integer, p_free integer, p_bytes bigint, p_max_attempts integer,
  out tids tid[], out lanes integer[], out bytes bigint, out cut boolean
)
language plpgsql as $$
declare
  c_hash constant bigint := pgqueue.hash_of(p_queue);
  v_has_last_attempt boolean;
  v_keep integer;
begin
  select coalesce(array_agg(tid), '{}'), array_agg(lane), coalesce(sum(payload_bytes), 0), bool_or(is_last)
  into tids, lanes, bytes, v_has_last_attempt
  from (
    select l.position::integer as lane, due.tid, due.payload_bytes,
      due.attempt + 1 >= coalesce(due.max_attempts, p_max_attempts) as is_last
    from unnest(p_groups, p_shares) with ordinality l (group_key, share, position)
    cross join lateral (
      select
        pgqueue.from_micros(coalesce((p_cursors -> l.group_key -> 0)::bigint, 0)) as run_at,
        coalesce((p_cursors -> l.group_key -> 1)::bigint, 0) as id
    ) after
    cross join lateral (
      -- The same for each of the two indexes.
      select * from (
        select j.ctid as tid, j.payload_bytes, j.attempt, j.max_attempts from pgqueue.job j
        where l.group_key = '' and j.group_key = ''
          and j.queue_hash = c_hash and j.queue = p_queue and j.priority = p_priority
          and (j.run_at, j.id) > (after.run_at, after.id)
          and j.run_at <= p_now and j.gate is null and j.process_id is null
        order by j.run_at, j.id
        limit l.share
        for update skip locked
      ) ungrouped
      union all
      select * from (
        select j.ctid as tid, j.payload_bytes, j.attempt, j.max_attempts from pgqueue.job j
        where j.group_key = l.group_key and j.group_key > ''
          and j.queue_hash = c_hash and j.queue = p_queue and j.priority = p_priority
          and (j.run_at, j.id) > (after.run_at, after.id)
          and j.run_at <= p_now and j.gate is null and j.process_id is null
        order by j.run_at, j.id
        limit l.share
        for update skip locked
      ) grouped
    ) due
    limit p_limit
  ) locked;

  cut := false;
  if bytes > p_bytes or (v_has_last_attempt and cardinality(tids) > p_free) then
    select position - 1 into v_keep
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
      cut := true;
      tids := tids[:v_keep];
      lanes := lanes[:v_keep];
    end if;
  end if;
end $$;
