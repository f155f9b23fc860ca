-- Gives a queue's workers the jobs of its SQL readers back, even if nobody reads it again.
-- It also deletes the claims that readers have left empty; see close_reads.
create or replace function pgqueue.expire_all_receipts() returns void
language plpgsql as $$
begin
  perform pgqueue.expire_receipts(queue)
  from (select distinct queue from pgqueue.receipt where expires_at <= now()) overdue;
  perform pgqueue.close_reads(array[process_id], array[ticket], null) from pgqueue.claim where process_id < 0;
end $$;
