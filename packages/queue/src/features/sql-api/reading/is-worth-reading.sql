-- False if a claim would surely find nothing, since none of the queue's jobs is due. It looks at every
-- priority, so a read asks only if the queue's first job does not settle it.
create or replace function pgqueue.is_worth_reading(p_queue text, p_now timestamptz) returns boolean
language plpgsql as $$
begin
  return exists (select from pgqueue.order_hint where queue = p_queue)
    or (pgqueue.count_waiting(p_queue, p_now, 1)).ready > 0;
end $$;
