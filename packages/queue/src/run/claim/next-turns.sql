-- The groups whose turn comes after `p_turn` at one priority, with each one's share of `p_limit`. It
-- stops once it has enough groups to fill the claim. `complete` means that it listed all that have work
-- and room. `p_taken` counts, by group, the jobs that this claim has locked at more urgent priorities.
--
-- Turns go down the group names from the last one, `p_last_group`, and wrap around. Ungrouped jobs take their
-- turn as the group ''. Reading the index backwards meets each group's newest entry first, and so
-- avoids the dead entries at the front of its lane.
create or replace function pgqueue.next_turns(
  p_queue text, p_priority integer, p_last_group text, p_turn text, p_limit integer, p_rules jsonb,
  p_taken jsonb, p_now timestamptz,
  out groups text[], out shares integer[], out complete boolean, out retry_at timestamptz
)
language plpgsql as $$
declare
  c_hash constant bigint := pgqueue.hash_of(p_queue);
  -- A large claim is over within milliseconds, so longer turns in it are fair enough, and cheaper.
  c_least_share constant integer := ceil(p_limit / 64.0);
  -- If all groups have the same limits and no rate limit, their room follows from `p_rules` alone.
  c_are_alike constant boolean := p_rules is null or (
    not p_rules -> 'limits' ? 'groupRateLimit'
    and not exists (select from pgqueue.policy where queue = p_queue and group_key > '')
  );
  c_concurrency constant integer := p_rules -> 'limits' ->> 'groupConcurrency';
  c_running constant jsonb := p_rules -> 'running';
  v_share integer;
begin
  with recursive turn (group_key, has_wrapped, allowance, retry_at, offered) as (
    select p_turn collate "C", false, 0, null::timestamptz, 0
    union all
    select
      next.group_key, next.has_wrapped, own.allowance, room.retry_at,
      turn.offered + case next.group_key when '' then 0 else greatest(0, least(own.allowance, c_least_share)) end
    from turn
    cross join lateral (
      select
        turn.has_wrapped or turn.group_key = '' as has_wrapped,
        case turn.group_key when '' then p_last_group else coalesce((
          select j.group_key from pgqueue.job j
          where j.queue_hash = c_hash and j.queue = p_queue
            and j.priority = p_priority
            and j.group_key > '' and j.group_key < turn.group_key
            and j.gate is null and j.process_id is null
          order by j.group_key desc
          limit 1
        ), '') end collate "C" as group_key
      -- `offset 0` keeps the planner from copying this look-up into each use of next.group_key.
      offset 0
    ) next
    left join lateral (
      -- `offset 0` keeps the condition inside the subquery, where it skips the whole look-up.
      select * from pgqueue.room(p_queue, next.group_key, p_rules, p_now) where not c_are_alike offset 0
    ) room on next.group_key <> ''
    cross join lateral (
      select case when c_are_alike and next.group_key <> ''
        then c_concurrency - coalesce((c_running -> next.group_key)::integer, 0)
        else room.allowance
      end - coalesce((p_taken -> next.group_key)::integer, 0) as allowance
    ) own
    where turn.offered <= p_limit
      and not (turn.has_wrapped and turn.group_key = '')
      and not (next.has_wrapped and next.group_key < p_turn)
  )
  select
    array_agg(group_key) filter (where coalesce(allowance, 1) > 0),
    array_agg(allowance) filter (where coalesce(allowance, 1) > 0),
    ceil(p_limit / greatest(1.0, count(*) filter (where coalesce(allowance, 1) > 0 and group_key <> ''))),
    max(offered) <= p_limit,
    min(turn.retry_at)
  into groups, shares, v_share, complete, retry_at
  from turn;

  shares := array(select least(allowance, greatest(v_share, c_least_share)) from unnest(shares) allowance);
end $$;
