-- `p_relied_on` maps job ids to the names of steps and waits that their attempts have committed.
-- Returns the jobs for which a crash or a failover has since lost one.
create or replace function pgqueue.jobs_lacking_steps(p_relied_on jsonb) returns json
language plpgsql :index_plans as $$
begin
  return (
    select coalesce(json_agg(distinct job.key), '[]')
    from jsonb_each(p_relied_on) job cross join lateral jsonb_array_elements_text(job.value) relied (name)
    where coalesce(
      (select true from pgqueue.step where job_id = job.key::bigint and name = relied.name),
      (select true from pgqueue.wait where job_id = job.key::bigint and name = relied.name)
    ) is null
  );
end $$;
