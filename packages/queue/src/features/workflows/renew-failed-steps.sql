-- Gives new attempts to the steps that revived jobs failed at. A failure that the handler caught and went
-- on from stays, so that a replay takes the same way.
create or replace function pgqueue.renew_failed_steps(p_ids bigint[]) returns void
language plpgsql as $$
begin
  delete from pgqueue.step_failure f
  where job_id = any (p_ids)
    -- `offset 0` keeps this a look-up by job for each failure.
    and not exists (select from pgqueue.step where job_id = f.job_id and saved_at > f.failed_at offset 0);
end $$;
