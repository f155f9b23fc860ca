-- For a retry by hand of locked, waiting jobs: ends the sleep or the step's backoff that each is waiting
-- out. Returns how many of them were parked, which it makes due.
create or replace function pgqueue.hasten_steps(p_ids bigint[]) returns integer
language plpgsql as $$
declare
  v_now timestamptz := clock_timestamp();
  v_job record;
  v_has_slept boolean;
  v_parked bigint[] := '{}';
begin
  for v_job in
    select id, run_at, parked from pgqueue.job
    where id = any (p_ids) and has_steps and process_id is null and run_at > v_now
  loop
    -- A sleep that ends after the job is due, as one beside a failed step does, is not what holds it.
    update pgqueue.step set wake_at = v_now
    where job_id = v_job.id and wake_at > v_now and wake_at <= v_job.run_at + interval '1 s';
    v_has_slept := found;
    update pgqueue.step_failure set retry_at = v_now
    where job_id = v_job.id and retry_at > v_now and retry_at <= v_job.run_at + interval '1 s';
    if v_job.parked and (v_has_slept or found) then
      v_parked := v_parked || v_job.id;
    end if;
  end loop;
  perform pgqueue.unpark_jobs(v_parked);
  return cardinality(v_parked);
end $$;
