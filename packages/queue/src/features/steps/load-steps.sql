-- A job's stored steps as {steps: [[name, {json, sleepMs}], ...], isAll}: the one named or, with no
-- name, as many as make a modest reply. `json` is the result's text, or null if it had none.
create or replace function pgqueue.load_steps(p_id bigint, p_name text) returns json
language plpgsql :pinned_plans as $$
declare
  c_most_bytes constant integer := 4 * 1024 * 1024;
  v_step record;
  v_entry json;
  v_entries json[] := '{}';
  v_bytes bigint := 0;
begin
  for v_step in
    select * from pgqueue.step where job_id = p_id and name = p_name
    union all
    select * from pgqueue.step where job_id = p_id and p_name is null
  loop
    if v_bytes > c_most_bytes then
      return json_build_object('steps', v_entries, 'isAll', false);
    end if;
    v_entry := json_build_array(v_step.name, json_build_object(
      'json', v_step.result::text,
      'sleepMs', ceil(1000 * extract(epoch from v_step.wake_at - clock_timestamp()))
    ));
    v_entries := v_entries || v_entry;
    v_bytes := v_bytes + octet_length(v_entry::text);
  end loop;
  return json_build_object('steps', v_entries, 'isAll', true);
end $$;
