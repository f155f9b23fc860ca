-- Public: completes all of these jobs, or none. A null list is empty, as array_agg gives it for no rows.
create or replace function pgqueue.complete_jobs(receipts uuid[]) returns void
language plpgsql :index_plans as $$
declare
  v_spent record := pgqueue.spend_receipts(receipts, false);
begin
  perform pgqueue.end_jobs(v_spent.job_ids, 'completed');
  perform pgqueue.close_reads(v_spent.processes, v_spent.tickets, v_spent.queues_to_wake);
end $$;
