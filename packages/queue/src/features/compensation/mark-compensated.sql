-- Notes that a step's compensation has run, if the process still owns the job `p_id` that runs them.
create or replace function pgqueue.mark_compensated(p_process integer, p_ticket bigint, p_id bigint, p_name text)
returns json
language plpgsql :index_plans as $$
begin
  update pgqueue.step set compensation = 'done'
  where name = p_name and compensation = 'pending' and job_id = (
    select compensates_id from pgqueue.job where id = p_id and process_id = p_process and ticket = p_ticket for share
  );
  return to_json(found);
end $$;
