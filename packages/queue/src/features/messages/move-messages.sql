-- Gives a locked job's unread messages and their unique keys to a new job, in the same order. Says whether
-- there were any.
create or replace function pgqueue.move_messages(p_from bigint, p_to bigint) returns boolean
language plpgsql :index_plans as $$
declare
  v_keys text[];
begin
  with moved as (
    update pgqueue.message set job_id = p_to where job_id = p_from returning key
  )
  select array_agg(key) into v_keys from moved;
  if v_keys is null then
    return false;
  end if;
  update pgqueue.message_key set job_id = p_to where job_id = p_from and key = any (v_keys);
  update pgqueue.job set has_steps = true where id = p_to;
  return true;
end $$;
