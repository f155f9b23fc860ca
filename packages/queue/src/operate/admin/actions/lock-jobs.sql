-- Locks jobs wherever they are, and returns the ids that it holds. It waits only for a single job:
-- waiting for one row while holding others could deadlock with a worker's batch.
create or replace function pgqueue.lock_jobs(p_ids bigint[]) returns bigint[]
language plpgsql as $$
declare
  v_locked bigint[];
begin
  -- A job that finishes locks its flow and then the jobs after it, so this takes them in the same
  -- order. Unlike `=`, `is not distinct from` cannot use job_gated, so the jobs are found by their ids.
  perform from pgqueue.flow
  where id = any (array(select flow_id from pgqueue.job where id = any (p_ids) and gate is not distinct from 'flow'))
  order by id
  for update;

  if cardinality(p_ids) = 1 then
    v_locked := array(select id from pgqueue.job where id = p_ids[1] for update);
    return v_locked || array(select id from pgqueue.ended_job where id = p_ids[1] for update);
  end if;
  v_locked := array(select id from pgqueue.job where id = any (p_ids) for update skip locked);
  return v_locked || array(select id from pgqueue.ended_job where id = any (p_ids) for update skip locked);
end $$;
