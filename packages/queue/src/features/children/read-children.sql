-- The outcomes of a step's children after the id `p_after`, as {endedAt, isAll, outcomes: [[id, state,
-- result as JSON text, error], ...]}: as many as make a modest reply. While some children have not ended,
-- `endedAt` is null, and with `p_only_if_ended` there are no outcomes.
create or replace function pgqueue.read_children(p_id bigint, p_step text, p_after bigint, p_only_if_ended boolean)
returns json
language plpgsql stable :pinned_plans as $$
declare
  c_most_bytes constant integer := 4 * 1024 * 1024;
  v_ended_at timestamptz;
  v_first_id bigint;
  v_last_id bigint;
  v_child record;
  v_outcomes json[] := '{}';
  v_bytes bigint := 0;
begin
  select max(counted_at) into v_ended_at from pgqueue.child_count where parent_id = p_id and step = p_step
  having sum(total) = sum(completed + dead + cancelled);
  if v_ended_at is null and p_only_if_ended then
    return '{"endedAt": null, "isAll": true, "outcomes": []}';
  end if;

  -- A job makes children under its own lock, so the ids of two of its steps never interleave.
  select child_ids[1], child_ids[cardinality(child_ids)] into v_first_id, v_last_id
  from pgqueue.step where job_id = p_id and name = p_step;
  for v_child in
    select job_id, json_build_array(job_id::text, state, result::text, error) as outcome from pgqueue.child_outcome
    where parent_id = p_id and job_id between greatest(v_first_id, p_after + 1) and v_last_id
    order by job_id
  loop
    v_outcomes := v_outcomes || v_child.outcome;
    v_bytes := v_bytes + octet_length(v_child.outcome::text);
    exit when v_bytes > c_most_bytes;
  end loop;
  return json_build_object(
    'endedAt', 1000 * date_part('epoch', v_ended_at), 'isAll', v_bytes <= c_most_bytes, 'outcomes', v_outcomes
  );
end $$;
