-- Takes a queue's lock if the claim that holds it ends soon. One that is stuck must not hold up the
-- outcomes of other queues.
create or replace function pgqueue.try_queue_lock(p_queue text) returns boolean
language plpgsql set lock_timeout = '200ms' as $$
begin
  perform pg_advisory_xact_lock(hashtext('pgqueue:queue'), hashtext(p_queue));
  return true;
exception when lock_not_available then
  return false;
end $$;
