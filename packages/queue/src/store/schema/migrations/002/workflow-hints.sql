-- Work that a transaction could not do, since it did not get these jobs' locks. The next claim looks
-- whether the first have anything to resume for, and cancels the second.
alter table pgqueue.order_hint
  add column resume_ids bigint[],
  add column cancel_ids bigint[];
