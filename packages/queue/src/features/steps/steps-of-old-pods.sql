-- A pod from before the journal claims nothing any more, but must be able to store the steps that it is
-- running, or they would run again. They become entries as its earlier ones do; see journal_of.
create or replace function pgqueue.save_step(
  p_process integer, p_ticket bigint, p_id bigint, p_name text, p_result json, p_sleep_ms bigint,
  p_compensates boolean default false
) returns json
language plpgsql :index_plans as $$
begin
  update pgqueue.job set has_steps = true, must_compensate = case when p_compensates then true else must_compensate end
  where id = p_id and process_id = p_process and ticket = p_ticket and (cancelling is not true or p_compensates);
  if not found then
    return 'false';
  end if;
  insert into pgqueue.step (job_id, name, result, wake_at, compensation)
  values (p_id, p_name, p_result, clock_timestamp() + p_sleep_ms * interval '1 ms', case when p_compensates then 'pending' end);
  return 'true';
end $$;

-- Passes over all of a batch, which the pod then sends to save_step.
create or replace function pgqueue.save_steps(p_process integer, p_steps jsonb) returns json
language sql as $$
  select json_agg(position) from generate_series(1, jsonb_array_length(p_steps)) position
$$;
