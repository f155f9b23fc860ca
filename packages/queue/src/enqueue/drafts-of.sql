-- One row for each job of a call, in its order; see StoredOptions. `p_ids` has a new id for each. It is
-- a single select that returns a table, because the planner inlines such a function into its caller.
create or replace function pgqueue.drafts_of(
  p_queue text, p_payloads json, p_options jsonb, p_ids bigint[], p_now timestamptz
) returns table (
  "position" integer, id bigint, queue text, group_key text, dedupe_key text, payload json,
  priority smallint, run_at timestamptz, max_attempts integer, keep_ms bigint, meta jsonb,
  ordering_key text, flow_id bigint, is_blocked boolean, tags text[], hold_ms bigint,
  parent_id bigint, parent_step text
)
language sql stable as $$
  select
    position::integer, p_ids[position], coalesce(queue, p_queue), coalesce(group_key, ''), dedupe_key,
    payload, coalesce(priority, 0::smallint),
    greatest(p_now, p_now + delay_ms * interval '1 ms', run_at),
    max_attempts, keep_ms, meta, ordering_key,
    -- A flow has the id of its first job.
    p_ids[position - place_in_flow], (parents <> '[]') is true, tags, hold_ms, parent_id, parent_step
  from rows from (
    json_array_elements(p_payloads),
    jsonb_to_recordset(p_options) as (
      queue text, group_key text, dedupe_key text, priority smallint, delay_ms bigint,
      run_at timestamptz, max_attempts integer, keep_ms bigint, meta jsonb, ordering_key text,
      place_in_flow integer, parents jsonb, tags text[], hold_ms bigint, parent_id bigint, parent_step text
    )
  ) with ordinality given (
    payload, queue, group_key, dedupe_key, priority, delay_ms, run_at, max_attempts, keep_ms, meta,
    ordering_key, place_in_flow, parents, tags, hold_ms, parent_id, parent_step, position
  )
$$;
