-- Gives a turn to the lanes whose `wake_at` is not after `p_until`.
create or replace function pgqueue.wake_lanes(inout state pgqueue.queue_state, p_until timestamptz)
language plpgsql as $$
declare
  c_most_lanes constant integer := 20000;
  c_hash constant bigint := pgqueue.hash_of(state.queue);
begin
  state := (
    select pgqueue.open_lanes(state, array_agg(group_key), array_agg(priority))
    from (
      select group_key, priority from pgqueue.lane
      where queue_hash = c_hash and queue = state.queue and wake_at between state.wake_at and p_until
      order by wake_at
      limit case when isfinite(p_until) then c_most_lanes end
    ) due
  );
  state.wake_at := (
    select wake_at from pgqueue.lane
    where queue_hash = c_hash and queue = state.queue and wake_at >= state.wake_at and wake_at < 'infinity'
    order by wake_at
    limit 1
  );
end $$;
