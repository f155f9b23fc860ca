-- The results of the jobs that a flow job came after, as [[name, result's JSON?, error?], ...],
-- or null if they add up to more than `p_most_bytes`.
create or replace function pgqueue.flow_inputs(p_id bigint, p_most_bytes integer) returns json
language plpgsql :pinned_plans as $$
declare
  v_parent_ids bigint[] := (select parent_ids from pgqueue.flow_node where job_id = p_id);
begin
  if (select sum(octet_length(result::text)) from pgqueue.flow_node where job_id = any (v_parent_ids))
    > p_most_bytes
  then
    return null;
  end if;
  return (
    select coalesce(json_agg(
      case
        when result_error is not null then json_build_array(name, null, result_error)
        when result is null then json_build_array(name)
        else json_build_array(name, result::text)
      end
    ), '[]')
    from pgqueue.flow_node
    where job_id = any (v_parent_ids)
  );
end $$;
