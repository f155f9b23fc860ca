-- Follows up on jobs with steps that have just died or been cancelled.
create or replace function pgqueue.stop_workflows(p_ids bigint[]) returns void
language plpgsql as $$
begin
  delete from pgqueue.wait where job_id = any (p_ids);
  -- A dead job that can be retried would go on waiting for its children, so they go on.
  perform pgqueue.cancel_children(array(
    select unnest(p_ids) except select id from pgqueue.dead_job where id = any (p_ids) and must_compensate is not true
  ));
  perform pgqueue.start_compensations(p_ids);
end $$;
