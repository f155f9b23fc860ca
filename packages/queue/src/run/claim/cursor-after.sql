-- A lane's cursor just after one of its jobs.
create or replace function pgqueue.cursor_after(p_tid tid) returns jsonb
language plpgsql as $$
begin
  return (select jsonb_build_array(pgqueue.to_micros(run_at), id::text) from pgqueue.job where ctid = p_tid);
end $$;
