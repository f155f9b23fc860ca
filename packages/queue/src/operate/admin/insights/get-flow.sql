-- Up to `p_limit` of a flow's jobs with their states and edges, as a FlowGraph. Those that hold it up
-- are chosen first.
create or replace function pgqueue.get_flow(p_id bigint, p_limit integer) returns json
language plpgsql stable :pinned_plans as $$
declare
  -- Without `+ 0`, the planner could get the order by reading every flow's nodes from the primary key.
  v_ids bigint[] := array(select job_id from pgqueue.flow_node where flow_id = p_id order by job_id + 0);
  v_shown bigint[] := array(
    select id from (
      select id, 0 as rank from pgqueue.dead_job where id = any (v_ids)
      union all
      select id, 1 from pgqueue.job where id = any (v_ids) and process_id is not null
      union all
      select unnest(v_ids[:p_limit]), 2
    ) candidate
    group by id order by min(rank), id limit p_limit
  );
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
      where node.job_id = any (v_shown)
      order by node.job_id
    )
  );
end $$;
