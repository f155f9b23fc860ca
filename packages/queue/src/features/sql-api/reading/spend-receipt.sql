-- Deletes a locked receipt and records its job's outcome. `p_return` is as in return_jobs, and null
-- completes the job.
create or replace function pgqueue.spend_receipt(p_receipt pgqueue.receipt, p_result json, p_return jsonb)
returns void
language plpgsql as $$
begin
  delete from pgqueue.receipt where id = p_receipt.id;
  perform pgqueue.record_outcomes(
    p_receipt.process_id, array[p_receipt.ticket],
    case when p_return is null then array[p_receipt.job_id] else '{}' end,
    case when p_result is not null then jsonb_build_object(p_receipt.job_id, p_result::text) end,
    case when p_return is not null then jsonb_build_object(p_receipt.job_id, p_return) end,
    array[p_receipt.ticket]
  );
  if p_receipt.makes_room then
    perform pgqueue.wake(p_receipt.queue, clock_timestamp());
  end if;
end $$;
