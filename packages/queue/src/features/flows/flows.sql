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
    insert into pgqueue.flow_node (job_id, flow_id, waiting_for, name, queue, tags, parent_ids, child_ids)
    select
      v_ids[position], v_ids[position - index_in_flow], cardinality(parents), name, queue,
      case when children <> '{}' then tags end,
      array(select v_ids[position - index_in_flow + parent] from unnest(parents) parent),
      array(select v_ids[position - index_in_flow + child] from unnest(children) child)
    from rows from (
      jsonb_to_recordset(p_options)
        as (queue text, place_in_flow integer, name text, parents integer[], children integer[], tags text[])
    ) with ordinality given (queue, index_in_flow, name, parents, children, tags, position)
    returning flow_id
  )
  insert into pgqueue.flow (id, unfinished)
  select flow_id, count(*) from node group by flow_id;

  return v_reply;
end $$;

-- The results of the jobs that a flow job came after, as [[name, result's JSON?, error?], ...],
-- or null if they add up to more than `p_most_bytes`. A copy by keep_inputs comes first.
create or replace function pgqueue.flow_inputs(p_id bigint, p_most_bytes integer) returns json
language plpgsql :pinned_plans as $$
declare
  v_parent_ids bigint[] := (select parent_ids from pgqueue.flow_node where job_id = p_id);
  v_kept json := (select inputs from pgqueue.kept_input where job_id = p_id);
begin
  if v_kept is not null then
    return v_kept;
  elsif (select sum(octet_length(result::text)) from pgqueue.flow_node where job_id = any (v_parent_ids))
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

-- Copies the inputs of flow jobs that may have to be undone, since an undo replays its job after the flow may
-- have been pruned or its results deleted. The copy goes with the job's steps.
create or replace function pgqueue.keep_inputs(p_ids bigint[]) returns void
language plpgsql strict as $$
begin
  insert into pgqueue.kept_input (job_id, inputs)
  select id, inputs from unnest(p_ids) id, pgqueue.flow_inputs(id, 256 * 1024 * 1024) inputs
  where inputs::text <> '[]'
  on conflict do nothing;
end $$;

-- A job that has died and is compensated can never be retried, so to the flow it is cancelled.
create or replace function pgqueue.flows_on_end(p_ended jsonb) returns void
language plpgsql as $$
begin
  if p_ended @? '$[*].flow_id' then
    if p_ended @? '$[*].must_compensate' then
      perform pgqueue.keep_inputs(array_agg(id))
      from jsonb_to_recordset(p_ended) as ended (id bigint, state text, flow_id bigint, must_compensate boolean, was_dead boolean)
      where flow_id is not null and must_compensate and state <> 'completed' and was_dead is null;
    end if;
    perform pgqueue.settle_nodes(
      array_agg(id), case when state = 'completed' then state else 'cancelled' end, max(kept_ms),
      jsonb_object_agg(id, result) filter (where result is not null)
    )
    from jsonb_to_recordset(p_ended)
      as ended (id bigint, state text, result jsonb, kept_ms bigint, flow_id bigint, must_compensate boolean)
    where flow_id is not null and (state <> 'dead' or must_compensate)
    group by case when state = 'completed' then state else 'cancelled' end;
  end if;
end $$;

-- Carries the completion or cancellation of flow jobs on to the jobs after them. A dead job is not
-- settled: those after it stay blocked until it is retried, cancelled or deleted.
create or replace function pgqueue.settle_nodes(
  p_ids bigint[], p_outcome text, p_keep_ms bigint, p_results jsonb
) returns void
language plpgsql as $$
declare
  v_settled jsonb;
  v_parents_done jsonb;
  v_next bigint[];
begin
  -- Locking the flow's row lets one transaction at a time change its nodes. The order prevents
  -- deadlocks.
  perform from pgqueue.flow
  where id = any (array(select flow_id from pgqueue.flow_node where job_id = any (p_ids)))
  order by id
  for update;

  with settled as (
    update pgqueue.flow_node set
      outcome = p_outcome,
      result = case when child_ids <> '{}' then pgqueue.result_of(p_results -> job_id::text) end,
      result_error = p_results -> job_id::text ->> 'error'
    where job_id = any (p_ids) and outcome is null
    returning flow_id, child_ids
  )
  select
    (select jsonb_object_agg(flow_id, n) from (select flow_id, count(*) n from settled group by 1) f),
    (
      select jsonb_object_agg(child_id, n)
      from (select child_id, count(*) n from settled, unnest(child_ids) child_id group by 1) c
    )
  into v_settled, v_parents_done;

  update pgqueue.flow set
    unfinished = unfinished - (v_settled -> id::text)::integer,
    expires_at = case when unfinished = (v_settled -> id::text)::integer
      then clock_timestamp() + p_keep_ms * interval '1 ms' end
  where id = any (array(select key::bigint from jsonb_object_keys(v_settled) key));

  v_next := array(select key::bigint from jsonb_object_keys(v_parents_done) key);
  if cardinality(v_next) = 0 then
    return;
  elsif p_outcome = 'completed' then
    with counted as (
      update pgqueue.flow_node set waiting_for = waiting_for - (v_parents_done -> job_id::text)::integer
      where job_id = any (v_next)
      returning job_id, waiting_for
    )
    select array_agg(job_id) into v_next from counted where waiting_for = 0;
    perform pgqueue.unblock_jobs(v_next);
  else
    -- All descendants at once, so that a long chain does not recurse once for each job.
    -- The walk stops at a settled job, since an earlier cancellation has taken all that follow it.
    perform pgqueue.cancel_or_hint(array(
      with recursive descendant (id) as (
        select unnest(v_next)
        union
        select unnest((select child_ids from pgqueue.flow_node where job_id = descendant.id and outcome is null))
        from descendant
      )
      select id from descendant
    ));
  end if;
end $$;
