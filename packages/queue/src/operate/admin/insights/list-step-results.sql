-- The results of these jobs' steps, as {job id: [result, ...]}. Jobs without steps are left out.
create or replace function pgqueue.list_step_results(p_ids bigint[]) returns json
language plpgsql stable :pinned_plans as $$
begin
  return (
    select coalesce(json_object_agg(job_id, results), '{}')
    from (
      select job_id, json_agg(result) as results from pgqueue.step
      where job_id = any (p_ids)
      group by job_id
    ) per_job
  );
end $$;
