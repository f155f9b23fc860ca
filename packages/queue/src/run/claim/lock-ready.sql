-- Locks up to `p_limit` due jobs, lower priorities first, of which `p_free` will start at once.
-- It says whether another claim would find `more`, and whether the batch was `cut`; see fitting_jobs.
--
-- `cursors` is {priority: place}, and a place is {turn: group, lanes: {group: cursor}}. While an old
-- snapshot is open, dead index entries cannot be skipped, so known priorities are read from their
-- cursors, and only the gaps between them are searched for new ones.
create or replace function pgqueue.lock_ready(
  p_queue text, p_now timestamptz, p_limit integer, p_free integer, p_bytes bigint,
  p_max_attempts integer, p_rules jsonb, inout cursors jsonb,
  out tids tid[], out more boolean, out cut boolean, out next_at timestamptz
)
language plpgsql as $$
declare
  -- As in Cursors.
  c_most_priorities constant integer := 32;
  v_priority integer := -32769;
  v_next record;
  v_locked record;
  v_taken jsonb := '{}';
begin
  tids := '{}';
  more := false;
  cut := false;
  loop
    select
      next.priority, next.known,
      coalesce(cursors -> next.priority::text, '{"turn": "", "lanes": {}}') as place,
      (select * from pgqueue.top_group(p_queue, next.priority)) as top,
      (
        select j.run_at from pgqueue.job j
        where j.queue_hash = pgqueue.hash_of(p_queue) and j.queue = p_queue
          and j.priority = next.priority and j.group_key = '' and j.run_at > p_now
          and j.gate is null and j.process_id is null
        order by j.run_at
        limit 1
      ) as due_at
    into v_next
    from (
      select coalesce((
        select * from pgqueue.first_priority(p_queue, v_priority, coalesce(known.priority, 32768))
      ), known.priority) as priority, known.total as known
      from (
        select min(key::integer) filter (where key::integer > v_priority) as priority, count(*) as total
        from jsonb_object_keys(cursors) key
      ) known
      offset 0
    ) next;
    v_priority := v_next.priority;
    exit when v_priority is null;

    if v_next.top is null then
      v_locked := pgqueue.lock_ungrouped(
        p_queue, v_priority, p_now, p_limit - cardinality(tids), p_free - cardinality(tids), p_bytes,
        p_max_attempts, v_next.place
      );
    else
      v_locked := pgqueue.lock_in_turns(
        p_queue, v_priority, p_now, p_limit - cardinality(tids), p_free - cardinality(tids), p_bytes,
        p_max_attempts, v_next.top, p_rules, v_next.place, v_taken
      );
      v_taken := v_locked.taken;
      next_at := least(next_at, v_locked.retry_at);
    end if;
    next_at := least(next_at, v_next.due_at);
    tids := tids || v_locked.tids;
    p_bytes := p_bytes - v_locked.bytes;
    more := v_locked.more;
    cut := v_locked.cut;

    -- Among many priorities, only the one where the next claim goes on must be remembered.
    if more or v_next.known < c_most_priorities or cursors ? v_priority::text then
      cursors := jsonb_set(cursors, array[v_priority::text], v_locked.place);
    end if;
    exit when more;
  end loop;
end $$;
