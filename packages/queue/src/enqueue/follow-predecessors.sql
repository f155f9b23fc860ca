-- Holds back those of these new or locked jobs whose unique key is not done with: an earlier job that had
-- it was replaced and still runs, or has steps to undo. Each becomes that job's follower, behind the gate
-- 'flow'. Returns the ids of the others.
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
      where dedupe_key > pgqueue.released_prefix(j.dedupe_key) and dedupe_key < pgqueue.released_prefix(j.dedupe_key) || ':'
        and ltrim(dedupe_key, 'cr0123456789') = j.dedupe_key and queue = j.queue and group_key = j.group_key
        and (follower_id is not null or compensates_id is not null or cancelling and must_compensate)
      order by dedupe_key limit 1
    ) earlier
    where j.id = any (p_ids) and starts_with(j.dedupe_key, 'u') is true
  loop
    update pgqueue.job set follower_id = v_pair.id where id = v_pair.earlier_id;
    if found then
      update pgqueue.job set gate = 'flow', line = null, line_place = null where id = v_pair.id;
    end if;
    -- One that has ended during the wait for its lock may have left a compensation to follow.
    if found or pgqueue.follow_predecessors(array[v_pair.id]) = '{}' then
      v_free := array_remove(v_free, v_pair.id);
    end if;
  end loop;
  return v_free;
end $$;
