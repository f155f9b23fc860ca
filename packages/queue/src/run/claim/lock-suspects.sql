-- Locks the first due suspects that their groups' rules let start: up to `p_limit`, for one run.
--
-- `doubt` says how likely it is that one of them causes the crashes. It is 0 for a job that has been in
-- one or two crashes, as any job is whose pod is killed, and grows by one with each further crash. It
-- is highest for a last attempt after three crashes. Each step of doubt makes the batch eight times
-- smaller, so that the guilty job soon runs alone. SuspectPacer spaces out the runs by the same number.
create or replace function pgqueue.lock_suspects(
  p_queue text, p_limits jsonb, p_running jsonb, p_now timestamptz, p_limit integer, p_bytes bigint,
  p_max_attempts integer, out tids tid[], out groups text[], out doubt integer
)
language plpgsql as $$
declare
  c_most_doubt constant integer := 8;
begin
  with locked as materialized (
    select
      j.ctid as tid, j.id, j.run_at, j.group_key, j.payload_bytes, room.allowance,
      case
        when j.crashes > 2 and j.attempt + 1 >= coalesce(j.max_attempts, p_max_attempts) then c_most_doubt
        else least(greatest(j.crashes - 2, 0), c_most_doubt)
      end as own_doubt
    from pgqueue.job j
    cross join lateral (
      select case when j.group_key <> '' then
        (select allowance from pgqueue.room(p_queue, j.group_key, p_limits, (p_running ->> j.group_key)::integer, p_now))
      end as allowance
    ) room
    where j.queue = p_queue and j.gate = 'suspect' and j.run_at <= p_now and j.process_id is null
      and coalesce(room.allowance, 1) > 0
    order by j.run_at, j.id
    limit p_limit
    for update of j skip locked
  )
  select
    coalesce(array_agg(tid order by position), '{}'), array_agg(group_key) filter (where group_key <> ''),
    max(doubt_so_far)
  into tids, groups, doubt
  from (
    select
      tid, group_key, allowance,
      row_number() over in_order as position,
      max(own_doubt) over in_order as doubt_so_far,
      sum(payload_bytes) over in_order - payload_bytes as bytes_before,
      row_number() over (partition by group_key order by run_at, id) as position_in_group
    from locked
    window in_order as (order by run_at, id)
  ) ranked
  where position <= greatest(1, p_limit / 8 ^ doubt_so_far)
    and position_in_group <= coalesce(allowance, p_limit) and bytes_before < p_bytes;
end $$;
