-- Gives a queue's workers the jobs of its SQL readers back, even if nobody reads it again.
create or replace function pgqueue.expire_all_receipts() returns void
language plpgsql as $$
begin
  perform pgqueue.expire_receipts(queue)
  from (select distinct queue from pgqueue.receipt where expires_at <= now()) overdue;
end $$;
