-- Locks a job and marks it as having steps, if the process still owns it. Says whether it does.
create or replace function pgqueue.lock_for_step(p_process integer, p_ticket bigint, p_id bigint) returns boolean
language plpgsql as $$
declare
  v_has_steps boolean;
begin
  select has_steps into v_has_steps from pgqueue.job
  where id = p_id and process_id = p_process and ticket = p_ticket and cancelling is not true
  for no key update;
  if found and v_has_steps is not true then
    update pgqueue.job set has_steps = true where id = p_id;
  end if;
  return found;
end $$;
