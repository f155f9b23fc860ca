-- Public: completes a job that was read, together with whatever else the transaction does.
create or replace function pgqueue.complete_job(receipt uuid, result json default null) returns void
language plpgsql :index_plans as $$
declare
  v_spent record;
  v_results jsonb;
begin
  v_spent := pgqueue.spend_receipts(array[receipt], false);
  if result is not null then
    v_results := jsonb_build_object(
      v_spent.job_ids[1], pgqueue.checked_json(result, 'The result', 'INVALID_RESULT')::text
    );
  end if;
  perform pgqueue.end_jobs(v_spent.job_ids, 'completed', p_results => v_results);
  perform pgqueue.close_reads(v_spent.processes, v_spent.tickets, v_spent.queues_to_wake);
end $$;

-- For jsonb and literals, as in enqueue.sql.
create or replace function pgqueue.complete_job(receipt uuid, result jsonb) returns void
language sql as $$ select pgqueue.complete_job(receipt, result::json) $$;

create or replace function pgqueue.complete_job(receipt uuid, result text) returns void
language sql as $$ select pgqueue.complete_job(receipt, result::json) $$;
