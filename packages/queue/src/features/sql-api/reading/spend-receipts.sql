-- Deletes receipts, locks their jobs, and gives what the receipts said, in parallel arrays. An error,
-- rather than a value that can be overlooked, refuses one that is not good: work in the same
-- transaction must not commit.
create or replace function pgqueue.spend_receipts(
  p_receipts uuid[], p_even_if_cancelled boolean,
  out job_ids bigint[], out processes integer[], out tickets bigint[], out queues_to_wake text[]
)
language plpgsql as $$
declare
  v_cancelled_id bigint;
begin
  with spent as (
    delete from pgqueue.receipt where id = any (p_receipts) returning *
  )
  select
    array_agg(r.job_id), array_agg(r.process_id), array_agg(r.ticket),
    array_agg(r.queue) filter (where r.makes_room), min(r.job_id) filter (where j.cancelling)
  into job_ids, processes, tickets, queues_to_wake, v_cancelled_id
  -- Jobs are locked in the order of their ids, as everywhere.
  from (select * from spent order by job_id) r
  cross join lateral (
    select cancelling from pgqueue.job
    where id = r.job_id and process_id = r.process_id and ticket = r.ticket
    for update
  ) j
  where r.expires_at > clock_timestamp();

  if coalesce(cardinality(job_ids), 0) < cardinality(p_receipts) then
    perform pgqueue.refuse_receipt(null);
  elsif v_cancelled_id is not null and not p_even_if_cancelled then
    perform pgqueue.refuse_receipt(v_cancelled_id);
  end if;
end $$;
