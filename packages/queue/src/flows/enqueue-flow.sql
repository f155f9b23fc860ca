-- Enqueues a checked, acyclic graph. `p_nodes` has one {name, parents, children} for each payload,
-- with positions from 1. Returns what enqueue_many does.
create or replace function pgqueue.enqueue_flow(
  p_payloads json, p_options jsonb, p_nodes jsonb, p_sender text
) returns json
language plpgsql as $$
declare
  v_flow_id bigint;
  v_reply json;
  v_ids bigint[];
begin
  insert into pgqueue.flow (unfinished) values (jsonb_array_length(p_nodes))
  returning id into v_flow_id;

  v_reply := pgqueue.enqueue_many(null, p_payloads, (
    select jsonb_agg(options || jsonb_build_object('flow_id', v_flow_id))
    from jsonb_array_elements(p_options) options
  ), p_sender);
  v_ids := array(select id::bigint from json_array_elements_text(v_reply -> 'ids') id);

  insert into pgqueue.flow_node (job_id, flow_id, waiting_for, name, queue, parent_ids, child_ids)
  select
    v_ids[n.position], v_flow_id, cardinality(n.parents), n.name, n.queue,
    array(select v_ids[parent] from unnest(n.parents) parent),
    array(select v_ids[child] from unnest(n.children) child)
  from rows from (
    jsonb_to_recordset(p_nodes) as (name text, parents integer[], children integer[]),
    jsonb_to_recordset(p_options) as (queue text)
  ) with ordinality n (name, parents, children, queue, position);

  return v_reply;
end $$;
