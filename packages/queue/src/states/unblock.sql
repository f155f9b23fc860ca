-- Holds back those of these new or locked jobs whose unique key is not done with: an earlier job that had
-- it was replaced and still runs, or has steps to undo. Each becomes that job's follower, behind the gate
-- 'key'. Returns the ids of the others.
create or replace function pgqueue.follow_predecessors(p_ids bigint[]) returns bigint[]
language plpgsql as $$
declare
  v_pair record;
  v_free bigint[] := p_ids;
begin
  for v_pair in
    select j.id, earlier.id as earlier_id
    from pgqueue.job j
    cross join lateral (
      select id from pgqueue.job
      where former_key = j.dedupe_key and queue = j.queue and group_key = j.group_key
        and (follower_id is not null or compensates_id is not null or cancelling and must_compensate)
      order by id + 0 limit 1
    ) earlier
    where j.id = any (p_ids) and (j.dedupe_key is not null) is true
  loop
    update pgqueue.job set follower_id = v_pair.id where id = v_pair.earlier_id;
    if found then
      update pgqueue.job set gate = pgqueue.gate_for(group_key, run_at, now(), line_place, 'key') where id = v_pair.id;
    end if;
    -- One that has ended during the wait for its lock may have left a compensation to follow.
    if found or pgqueue.follow_predecessors(array[v_pair.id]) = '{}' then
      v_free := array_remove(v_free, v_pair.id);
    end if;
  end loop;
  return v_free;
end $$;

-- Lifts the gates 'flow' and 'key' of jobs whose flow parents have completed, or whose predecessor has
-- ended. A follower goes on waiting if that has left it another predecessor.
create or replace function pgqueue.unblock_jobs(p_ids bigint[]) returns void
language plpgsql strict as $$
declare
  v_now timestamptz := clock_timestamp();
  v_free bigint[] := pgqueue.follow_predecessors((pgqueue.lock_or_hint(p_ids, 'unblock')).locked);
  v_tids tid[];
begin
  with opened as (
    update pgqueue.job set
      run_at = greatest(run_at, v_now),
      -- Formats 1 and 2 kept a blocked job out of its line.
      line = pgqueue.line_of(queue, group_key, ordering_key),
      line_place = case when ordering_key is not null then coalesce(line_place, nextval('pgqueue.job_id')) end,
      gate = pgqueue.gate_for(group_key, run_at, v_now, case when ordering_key is not null then id end)
    -- `is true` keeps the plan on the primary key, and off the index of every gated job.
    where id = any (v_free) and (gate in ('flow', 'key')) is true
    returning ctid as tid
  )
  select array_agg(tid) into v_tids from opened;
  perform pgqueue.signal_moves(v_tids);
end $$;
