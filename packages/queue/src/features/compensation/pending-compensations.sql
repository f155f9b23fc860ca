-- The names of a job's steps whose compensations have not run, last first.
create or replace function pgqueue.pending_compensations(p_id bigint) returns json
language plpgsql stable :pinned_plans as $$
begin
  return to_json(array(
    select name from pgqueue.step where job_id = p_id and compensation = 'pending' order by saved_at desc, name desc
  ));
end $$;
