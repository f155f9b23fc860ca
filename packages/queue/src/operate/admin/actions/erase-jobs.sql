-- Deletes locked jobs, and returns how many. A running one is cancelled, and is not kept once its
-- handler has ended.
create or replace function pgqueue.erase_jobs(p_ids bigint[]) returns integer
language plpgsql as $$
declare
  v_running bigint[];
begin
  select array(select jsonb_object_keys(refused)::bigint) into v_running from pgqueue.delete_jobs(p_ids);
  update pgqueue.job set keep_ms = 0 where id = any (v_running);
  delete from pgqueue.key_hold where job_id = any (v_running);
  perform pgqueue.cancel_jobs(v_running);
  return cardinality(p_ids);
end $$;
