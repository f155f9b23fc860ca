-- Deletes the steps, messages and children's outcomes of jobs that are gone. Those of a job that is still
-- being compensated stay, and go with the job that compensates it.
create or replace function pgqueue.forget_steps(p_ids bigint[]) returns void
language plpgsql strict as $$
declare
  v_link record;
begin
  for v_link in
    select * from pgqueue.compensation where job_id = any (p_ids)
    union
    select * from pgqueue.compensation where runner_id = any (p_ids)
  loop
    p_ids := array_remove(p_ids, v_link.job_id);
    -- The lock orders the two jobs' ends, so that the later one sees that the other is gone.
    perform from pgqueue.compensation where job_id = v_link.job_id for update;
    if not exists (select from pgqueue.jobs where id in (v_link.job_id, v_link.runner_id)) then
      delete from pgqueue.compensation where job_id = v_link.job_id;
      p_ids := p_ids || v_link.job_id;
    end if;
  end loop;

  delete from pgqueue.step where job_id = any (p_ids);
  delete from pgqueue.step_failure where job_id = any (p_ids);
  delete from pgqueue.wait where job_id = any (p_ids);
  delete from pgqueue.message where job_id = any (p_ids);
  delete from pgqueue.message_key where job_id = any (p_ids);
  delete from pgqueue.child_outcome where parent_id = any (p_ids);
  delete from pgqueue.child_count where parent_id = any (p_ids);
end $$;
