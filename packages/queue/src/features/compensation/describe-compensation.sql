-- How a job's compensations stand, as a Compensation, or null if they were never due.
create or replace function pgqueue.describe_compensation(p_id bigint) returns json
language plpgsql stable as $$
declare
  v_runner_id bigint := (select runner_id from pgqueue.compensation where job_id = p_id);
  v_runner record;
begin
  if v_runner_id is null then
    return null;
  end if;
  select state, (errors -> -1) - '{attempt,at}'::text[] as error into v_runner from pgqueue.jobs where id = v_runner_id;
  return (
    select json_build_object(
      'state', case
        when bool_and(compensation = 'done') then 'completed'
        when v_runner.state = 'dead' then 'dead'
        when v_runner.state <> 'cancelled' then 'running'
        else 'cancelled'
      end,
      'jobId', v_runner_id::text,
      'steps', json_agg(json_build_object('name', name, 'state', compensation) order by saved_at desc, name desc),
      'error', v_runner.error
    )
    from pgqueue.step where job_id = p_id and compensation is not null
  );
end $$;
