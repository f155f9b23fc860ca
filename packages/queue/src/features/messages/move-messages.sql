-- Gives a replaced job's unread messages and their unique keys to the new job, in the same order.
create or replace function pgqueue.messages_on_replace(p_from bigint, p_to bigint) returns void
language plpgsql :index_plans as $$
declare
  v_keys text[];
begin
  with moved as (
    update pgqueue.message set job_id = p_to where job_id = p_from returning key
  )
  select array_agg(key) into v_keys from moved;
  if v_keys is null then
    return;
  end if;
  update pgqueue.message_key set job_id = p_to where job_id = p_from and key = any (v_keys);
  perform pgqueue.mark_side_rows(array[p_to]);
end $$;
