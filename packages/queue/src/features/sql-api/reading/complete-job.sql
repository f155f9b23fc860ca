-- Public: completes a job that was read, together with whatever else the transaction does.
create or replace function pgqueue.complete_job(receipt uuid, result json default null) returns void
language plpgsql as $$
begin
  if result is not null then
    result := pgqueue.checked_json(result, 'The result', 'INVALID_RESULT');
  end if;
  perform pgqueue.complete_receipts(array[receipt], result);
end $$;

-- For jsonb and literals, as in enqueue.sql.
create or replace function pgqueue.complete_job(receipt uuid, result jsonb) returns void
language sql as $$ select pgqueue.complete_job(receipt, result::json) $$;

create or replace function pgqueue.complete_job(receipt uuid, result text) returns void
language sql as $$ select pgqueue.complete_job(receipt, result::json) $$;
