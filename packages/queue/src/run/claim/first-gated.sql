-- When the first waiting job behind a gate is due.
create or replace function pgqueue.first_gated(p_queue text, p_gate text) returns timestamptz
language plpgsql stable as $$
begin
  return (
    select run_at from pgqueue.job
    where queue = p_queue and gate = p_gate and process_id is null
    order by run_at
    limit 1
  );
end $$;
