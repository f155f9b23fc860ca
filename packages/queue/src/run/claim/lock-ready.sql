-- Locks up to `p_limit` due jobs, the most urgent priority first, of which `p_free` will start at once.
-- It says whether another claim would find `more`, and whether the batch was `cut`; see fitting_jobs.
--
-- `state` is null unless the claim holds the queue's lock; see lock_in_turns for it and for `rated`.
--
-- `cursors` is {priority: {lanes: {'': the cursor of the jobs in no group}}}. While an old snapshot
-- is open, Postgres must keep the index entries of finished jobs, and a scan from the front reads them
-- all. So known priorities are read from their cursors, and only the gaps between them are searched for
-- new ones.
create or replace function pgqueue.lock_ready(
  p_queue text, p_now timestamptz, p_limit integer, p_free integer, p_bytes bigint,
  p_max_attempts integer, p_has_group_rules boolean, p_start_by timestamptz,
  inout state pgqueue.queue_state, inout cursors jsonb,
  out tids tid[], out more boolean, out cut boolean, out rated boolean, out next_at timestamptz
)
language plpgsql as $$
declare
  -- The same number as MOST_PRIORITIES in cursors.ts.
  c_most_priorities constant integer := 32;
  v_priority integer := -32769;
  v_next record;
  v_locked record;
  v_turns constant jsonb := state.turns;
begin
  tids := '{}';
  more := false;
  cut := false;
  rated := false;
  loop
    select
      next.priority, next.known,
      coalesce(cursors -> next.priority::text, '{"lanes": {}}') as priority_cursors,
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
        select j.priority from pgqueue.job j
        where j.queue_hash = pgqueue.hash_of(p_queue) and j.queue = p_queue and j.group_key = ''
          and j.priority > v_priority and j.priority < coalesce(known.priority, 32768)
          and j.gate is null and j.process_id is null
        order by j.priority
        limit 1
      ), known.priority) as priority, known.total as known
      from (
        select min(key::integer) filter (where key::integer > v_priority) as priority, count(*) as total
        from jsonb_object_keys(cursors || coalesce(v_turns, '{}')) key
      ) known
      -- `offset 0` keeps the planner from copying the search into each use of next.priority.
      offset 0
    ) next;
    v_priority := v_next.priority;
    exit when v_priority is null;

    if (v_turns ? v_priority::text) is not true then
      v_locked := pgqueue.lock_ungrouped(
        p_queue, v_priority, p_now, p_limit - cardinality(tids), p_free - cardinality(tids), p_bytes,
        p_max_attempts, v_next.priority_cursors
      );
    else
      v_locked := pgqueue.lock_in_turns(
        state, v_priority, p_now, p_limit - cardinality(tids), p_free - cardinality(tids), p_bytes,
        p_max_attempts, p_has_group_rules, p_start_by, v_next.priority_cursors
      );
      state := v_locked.state;
      rated := rated or v_locked.rated;
      next_at := least(next_at, case when v_locked.missed then p_now + interval '50 ms' end);
    end if;
    next_at := least(next_at, v_next.due_at);
    tids := tids || v_locked.tids;
    p_bytes := p_bytes - v_locked.bytes;
    more := v_locked.more;
    cut := v_locked.cut;

    -- Once the list is full, a new priority is added only if the next claim will go on there.
    if more or v_next.known < c_most_priorities or cursors ? v_priority::text then
      cursors := jsonb_set(cursors, array[v_priority::text], v_locked.priority_cursors);
    end if;
    exit when more;
  end loop;
end $$;
