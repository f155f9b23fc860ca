-- Gives one row if a queue is plain: it has no rules, no groups and no gates to lift. The planner folds this
-- into its caller.
create or replace function pgqueue.if_plain(p_queue text) returns table (is_plain boolean)
language sql stable as $$
  select true
  where (select version from pgqueue.queue_state where queue = p_queue order by version desc limit 1) is null
    and not exists (select from pgqueue.order_hint where queue = p_queue)
    and not exists (select from pgqueue.job_hint where queue = p_queue)
    -- A plan that is made for `gate in (...)` while the table is small reads all blocked jobs.
    and (select run_at from pgqueue.job where queue = p_queue and gate = 'timer' order by run_at limit 1) is null
    and (select run_at from pgqueue.job where queue = p_queue and gate = 'suspect' order by run_at limit 1) is null
    and not exists (
      select from pgqueue.policy
      where queue = p_queue and group_key = ''
        and (paused_until > now() or overrides <> '{}' or declared -> 'limits' <> '{}')
    )
    -- Each `order by` holds its search to the index that has that order.
    and (
      select priority from pgqueue.job
      where queue_hash = pgqueue.hash_of(p_queue) and queue = p_queue and group_key > '' and gate is null and process_id is null
      order by priority
      limit 1
    ) is null
$$;

-- The short way through claim_jobs_for, for a plain queue whose jobs all have the one priority that the
-- worker has a cursor for, and whose worker treats all kinds alike. For any other queue `reply` is null,
-- and nothing has changed.
create or replace function pgqueue.claim_plain(
  p_process integer, p_ticket bigint, p_queue text, p_limit integer, p_free integer, p_bytes bigint,
  p_max_attempts integer, p_keep_ms bigint, p_cursors jsonb, p_version integer default 1,
  out reply text, out large tid[]
)
language plpgsql as $$
declare
  -- Taken before the rules are read, so that a job enqueued after a pause is not yet due.
  c_now constant timestamptz := clock_timestamp();
  c_hash constant bigint := pgqueue.hash_of(p_queue);
  -- The first key of the cursors, found without a query.
  c_key constant text := split_part(p_cursors::text, '"', 2);
  v_priority integer;
  v_cursor jsonb := p_cursors #> array[c_key, 'lanes', ''];
  v_after_time timestamptz;
  v_after_id bigint;
  v_next record;
  v_due record;
  v_fitting integer;
  v_more boolean;
  v_taken record;
  v_jobs text;
begin
  if v_cursor is null or p_cursors - c_key <> '{}' then
    return;
  end if;
  v_priority := c_key;
  v_after_time := pgqueue.from_micros((v_cursor -> 0)::bigint);
  v_after_id := v_cursor ->> 1;

  -- If the queue is plain, this gives one row: the first job behind those that are due, or nulls.
  select later.priority, later.run_at into v_next
  from pgqueue.if_plain(p_queue)
  left join (
    select priority, run_at from pgqueue.job
    where queue_hash = c_hash and queue = p_queue and group_key = '' and gate is null
      and (priority, run_at) > (v_priority, c_now) and process_id is null
    order by priority, run_at
    limit 1
  ) later on true
  where (p_process < 0 or exists (select from pgqueue.process where id = p_process and not lost))
    and (
      select priority from pgqueue.job
      where queue_hash = c_hash and queue = p_queue and group_key = '' and gate is null
        and priority < v_priority and process_id is null
      order by priority
      limit 1
    ) is null;
  if not found or v_next.priority > v_priority then
    return;
  end if;
  -- A job that is due later hides any less urgent priorities behind it.
  if v_next.priority is not null then
    perform from pgqueue.job
    where queue_hash = c_hash and queue = p_queue and group_key = '' and gate is null
      and priority > v_priority and process_id is null
    order by priority
    limit 1;
    if found then
      return;
    end if;
  end if;

  select
    array_agg(ctid) as tids, sum(payload_bytes) as bytes, max(run_at) as last_at, array_agg(id) as ids,
    bool_or(attempt + 1 >= coalesce(max_attempts, p_max_attempts)) as has_last_attempt
  into v_due
  from (
    select ctid, id, run_at, payload_bytes, attempt, max_attempts from pgqueue.job
    where queue_hash = c_hash and queue = p_queue and priority = v_priority and group_key = ''
      and (run_at, id) > (v_after_time, v_after_id) and run_at <= c_now
      and gate is null and process_id is null
    order by run_at, id
    limit p_limit
    for update skip locked
  ) due;

  if v_due.bytes > p_bytes or (v_due.has_last_attempt and cardinality(v_due.tids) > p_free) then
    v_fitting := pgqueue.fitting_jobs(v_due.tids, p_free, p_bytes, p_max_attempts, null);
    v_due.tids := coalesce(v_due.tids[:v_fitting], v_due.tids);
  end if;
  v_more := v_fitting is not null or cardinality(v_due.tids) is not distinct from p_limit;

  if cardinality(v_due.tids) > 0 then
    v_cursor := case
      when v_fitting is not null then pgqueue.cursor_after(v_due.tids[v_fitting])
      else jsonb_build_array(pgqueue.to_micros(v_due.last_at), v_due.ids[cardinality(v_due.ids)]::text)
    end;
    v_taken := pgqueue.take_jobs(
      v_due.tids, p_process, p_ticket, p_queue, c_now, null, p_max_attempts, p_keep_ms, p_version
    );
    v_jobs := v_taken.jobs;
    large := v_taken.large;
  end if;
  if not v_more then
    v_cursor := pgqueue.cursor_when_drained(v_cursor, c_now);
  end if;

  reply := concat(
    '[{"cursors":', jsonb_set(p_cursors, array[c_key, 'lanes', ''], v_cursor),
    ',"more":', v_more::text, ',"cut":', (v_fitting is not null)::text,
    ',"nextInMs":', coalesce(pgqueue.ms_until(v_next.run_at)::text, 'null'),
    ',"suspects":false,"rated":false,"now":', pgqueue.to_micros(c_now), '},[', v_jobs, ']]'
  );
end $$;
