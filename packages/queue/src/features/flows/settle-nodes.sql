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
    if v_next is not null then
      perform pgqueue.unblock_jobs(v_next);
    end if;
  else
    -- All descendants at once, so that a long chain does not recurse once for each job.
    -- The walk stops at a settled job, since an earlier cancellation has taken all that follow it.
    perform pgqueue.end_jobs(array(
      with recursive descendant (id) as (
        select unnest(v_next)
        union
        select unnest((select child_ids from pgqueue.flow_node where job_id = descendant.id and outcome is null))
        from descendant
      )
      select id from descendant
    ), 'cancelled');
  end if;
end $$;
