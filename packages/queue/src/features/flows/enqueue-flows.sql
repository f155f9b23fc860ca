-- Enqueues checked, acyclic graphs, with the jobs of each side by side. Each job's options also
-- hold its FlowNode. Otherwise as enqueue_many.
create or replace function pgqueue.enqueue_flows(p_payloads json, p_options jsonb, p_sender text)
returns json
language plpgsql as $$
declare
  v_reply json := pgqueue.enqueue_many(null, p_payloads, p_options, p_sender)::json;
  v_ids bigint[] := array(select id::bigint from json_array_elements_text(v_reply -> 'ids') id);
begin
  with node as (
    insert into pgqueue.flow_node (job_id, flow_id, waiting_for, name, queue, parent_ids, child_ids)
    select
      v_ids[position], v_ids[position - index_in_flow], cardinality(parents), name, queue,
      array(select v_ids[position - index_in_flow + parent] from unnest(parents) parent),
      array(select v_ids[position - index_in_flow + child] from unnest(children) child)
    from rows from (
      jsonb_to_recordset(p_options)
        as (queue text, place_in_flow integer, name text, parents integer[], children integer[])
    ) with ordinality given (queue, index_in_flow, name, parents, children, position)
    returning flow_id
  )
  insert into pgqueue.flow (id, unfinished)
  select flow_id, count(*) from node group by flow_id;

  return v_reply;
end $$;
