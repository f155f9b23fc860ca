-- A flow's first `p_limit` jobs with their states and edges, as a FlowGraph.
create or replace function pgqueue.get_flow(p_id bigint, p_limit integer) returns json
language plpgsql stable :pinned_plans as $$
declare
  -- Without `+ 0`, the planner could get the order by reading every flow's nodes from the primary key.
  v_ids bigint[] := array(select job_id from pgqueue.flow_node where flow_id = p_id order by job_id + 0);
begin
  return json_build_object(
    'size', cardinality(v_ids),
    'nodes', array(
      select json_build_object(
        'id', node.job_id::text, 'name', node.name, 'queue', node.queue,
        'state', coalesce(node.outcome, (select state from pgqueue.jobs where id = node.job_id)),
        'after', node.parent_ids[:p_limit]::text[]
      )
      from pgqueue.flow_node node
      where node.job_id = any (v_ids[:p_limit])
      order by node.job_id
    )
  );
end $$;
