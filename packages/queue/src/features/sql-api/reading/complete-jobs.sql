-- Public: completes all of these jobs, or none. A null list is empty, as array_agg gives it for no rows.
create or replace function pgqueue.complete_jobs(receipts uuid[]) returns void
language plpgsql as $$
begin
  if cardinality(receipts) > 0 then
    perform pgqueue.complete_receipts(receipts, null);
  end if;
end $$;
