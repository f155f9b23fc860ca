-- Puts back the compensating jobs of a reader's claim for a second, with their attempts and starts unused.
-- Only a handler's code can undo steps. A reader would see the failed job's payload, and do that work again.
create or replace function pgqueue.pass_over_compensations(p_process integer, p_ids bigint[]) returns void
language plpgsql as $$
declare
  v_ids bigint[];
  v_tickets bigint[];
  v_returns jsonb;
begin
  select array_agg(id), array_agg(distinct ticket), jsonb_object_agg(id, '{"delayMs": 1000}'::jsonb)
  into v_ids, v_tickets, v_returns
  from pgqueue.job where id = any (p_ids) and compensates_id is not null;
  perform pgqueue.refund_starts(p_process, v_tickets, v_ids);
  perform pgqueue.return_jobs(p_process, v_tickets, v_returns);
  perform pgqueue.close_reads(array[p_process], v_tickets, null);
end $$;
