-- Completes the jobs of these receipts, or raises an error. `p_result` is the first one's.
create or replace function pgqueue.complete_receipts(p_receipts uuid[], p_result json) returns void
language plpgsql :index_plans as $$
declare
  v_spent record := pgqueue.spend_receipts(p_receipts, false);
begin
  perform pgqueue.end_jobs(
    v_spent.job_ids, 'completed',
    p_results => case when p_result is not null then jsonb_build_object(v_spent.job_ids[1], p_result::text) end
  );
  perform pgqueue.close_reads(v_spent.processes, v_spent.tickets, v_spent.queues_to_wake);
end $$;
