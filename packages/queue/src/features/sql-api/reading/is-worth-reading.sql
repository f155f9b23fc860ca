-- False if a claim would surely find nothing: the queue is paused, or none of its jobs is due.
create or replace function pgqueue.is_worth_reading(p_queue text) returns boolean
language plpgsql as $$
declare
  v_now timestamptz := clock_timestamp();
  v_first_at timestamptz := (
    select run_at from pgqueue.job
    where queue_hash = pgqueue.hash_of(p_queue) and queue = p_queue
      and group_key = '' and gate is null and process_id is null
    order by priority, run_at
    limit 1
  );
begin
  if exists (select from pgqueue.policy where queue = p_queue and group_key = '' and paused_until > v_now) then
    return false;
  end if;
  -- On a busy queue the first job settles it, which spares a look at every priority.
  return (v_first_at <= v_now) is true
    or exists (select from pgqueue.order_hint where queue = p_queue)
    or (pgqueue.count_waiting(p_queue, v_now, 1)).ready > 0;
end $$;
