-- Deletes the steps, messages and children's outcomes of jobs that are gone. Those of a job that is still
-- being compensated stay, and go with the job that compensates it.
create or replace function pgqueue.workflows_on_forget(p_ids bigint[]) returns void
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
  -- One that has yet to be passed on has a hint, which leads to forward_messages.
  delete from pgqueue.message where job_id = any (p_ids) and (or_options is null or is_left);
  delete from pgqueue.message_key where job_id = any (p_ids);
  delete from pgqueue.kept_input where job_id = any (p_ids);
  delete from pgqueue.child_outcome where parent_id = any (p_ids);
  -- A child that is just ending has locked one, and leaves a hint that leads here again.
  delete from pgqueue.child_count
  where ctid = any (array(select ctid from pgqueue.child_count where parent_id = any (p_ids) for update skip locked));
end $$;

-- For jobs that have completed or been compensated: deletes what was kept only so that they could be.
create or replace function pgqueue.forget_undo_data(p_ids bigint[]) returns void
language plpgsql strict as $$
begin
  delete from pgqueue.kept_input where job_id = any (p_ids);
  perform pgqueue.erase_outcomes(parent_id, array_agg(job_id))
  from pgqueue.child_outcome where parent_id = any (p_ids) and is_erased
  group by parent_id;
end $$;

-- Takes the results and errors of erased children out of their parent's rows.
create or replace function pgqueue.erase_outcomes(p_id bigint, p_child_ids bigint[]) returns void
language plpgsql as $$
begin
  update pgqueue.child_outcome set result = null, error = 'The job was erased.', tags = null, is_erased = null
  where parent_id = p_id and job_id = any (p_child_ids);
  -- It has a copy of the errors. Without that, a replay reads the rows above.
  update pgqueue.step set result = null where job_id = p_id and child_ids && p_child_ids and result is not null;
end $$;
