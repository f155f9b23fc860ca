-- A job's stored steps as {steps: [[name, StoredStep], ...], isAll}: the one named or, with no name, as
-- many as make a modest reply. A step that is not finished is given as its wait or its last failure.
create or replace function pgqueue.load_steps(p_id bigint, p_name text) returns json
language plpgsql :pinned_plans as $$
declare
  c_most_bytes constant integer := 4 * 1024 * 1024;
  v_step record;
  v_entries json[] := '{}';
  v_bytes bigint := 0;
begin
  for v_step in
    select * from pgqueue.stored_steps(p_id) where name = p_name
    union all
    select * from pgqueue.stored_steps(p_id) where p_name is null
  loop
    if v_bytes > c_most_bytes then
      return json_build_object('steps', v_entries, 'isAll', false);
    end if;
    v_entries := v_entries || json_build_array(v_step.name, v_step.stored);
    v_bytes := v_bytes + octet_length(v_step.stored::text);
  end loop;
  return json_build_object('steps', v_entries, 'isAll', true);
end $$;

-- The same for many jobs, as an array in their order. It ends early once it is large.
create or replace function pgqueue.load_steps_of(p_ids bigint[]) returns json
language plpgsql :pinned_plans as $$
declare
  c_most_bytes constant integer := 1024 * 1024;
  v_id bigint;
  v_replies json[] := '{}';
  v_bytes bigint := 0;
begin
  foreach v_id in array p_ids loop
    v_replies := v_replies || pgqueue.load_steps(v_id, null);
    v_bytes := v_bytes + octet_length(v_replies[cardinality(v_replies)]::text);
    exit when v_bytes > c_most_bytes;
  end loop;
  return to_json(v_replies);
end $$;
