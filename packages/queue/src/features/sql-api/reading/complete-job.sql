-- Public: completes a job that was read, together with whatever else the transaction does.
create or replace function pgqueue.complete_job(receipt uuid, result json default null) returns void
language plpgsql :index_plans as $$
begin
  if result is not null then
    perform pgqueue.check_json(result, 'The result', 'INVALID_RESULT');
  end if;
  perform pgqueue.spend_receipt(pgqueue.lock_receipt(receipt, false), result, null);
end $$;

-- For jsonb and literals, as in enqueue.sql.
create or replace function pgqueue.complete_job(receipt uuid, result jsonb) returns void
language sql as $$ select pgqueue.complete_job(receipt, result::json) $$;

create or replace function pgqueue.complete_job(receipt uuid, result text) returns void
language sql as $$ select pgqueue.complete_job(receipt, result::json) $$;
