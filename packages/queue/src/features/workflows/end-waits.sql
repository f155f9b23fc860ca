-- Answers those waits of parked jobs that have an answer, and makes their jobs due. The caller has
-- locked the jobs in an earlier statement, so this sees whatever was committed before it got the locks.
create or replace function pgqueue.end_waits(p_ids bigint[]) returns void
language plpgsql strict as $$
declare
  v_wait record;
  v_answered bigint[];
begin
  for v_wait in
    select job_id, name, message_names from pgqueue.wait w
    where job_id = any (p_ids) and (
      message_names is null
      -- `offset 0` keeps this a look-up by key for each wait.
      or exists (select from pgqueue.message where job_id = w.job_id and name = any (w.message_names) offset 0)
    )
    order by job_id, since
  loop
    if (case
      when v_wait.message_names is null then pgqueue.fold_child_counts(v_wait.job_id, v_wait.name)
      else pgqueue.take_message(v_wait.job_id, v_wait.name, v_wait.message_names)
    end) then
      delete from pgqueue.wait where job_id = v_wait.job_id and name = v_wait.name;
      v_answered := v_answered || v_wait.job_id;
    end if;
  end loop;
  perform pgqueue.unpark_jobs(v_answered);
end $$;
