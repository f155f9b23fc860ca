-- Records a batch of one process's outcomes, and closes the claims that it has finished.
--
-- A process never reuses a ticket and gives each claimed job one outcome, so a job that carries this
-- process and one of these tickets is still in the attempt that the outcome is about. For the same
-- reason, sending the batch again after a lost reply changes nothing.
-- It gives up on a lock soon, since all of the process's outcomes wait behind it.
-- Returns how many outcomes were accepted.
create or replace function pgqueue.record_outcomes(
  p_process integer, p_tickets bigint[], p_completed bigint[], p_results jsonb, p_returns jsonb,
  p_closed bigint[]
) returns integer
language plpgsql :index_plans set lock_timeout = '1s' as $$
declare
  v_accepted integer := 0;
begin
  if p_returns is not null then
    v_accepted := pgqueue.return_jobs(p_process, p_tickets, p_returns);
  end if;
  if cardinality(p_completed) > 0 then
    v_accepted := v_accepted + pgqueue.end_jobs(p_completed, 'completed', p_process, p_tickets, p_results);
  end if;
  if cardinality(p_closed) > 0 then
    delete from pgqueue.claim where process_id = p_process and ticket = any (p_closed);
  end if;
  return v_accepted;
end $$;
