-- Public: lets a receipt last for `visibility` from now, and returns its new end.
create or replace function pgqueue.extend_job(receipt uuid, visibility interval default '30 s')
returns timestamptz
language plpgsql :index_plans as $$
declare
  v_visible_ms bigint := pgqueue.checked_interval(visibility, 'extend_job.visibility', 1);
  v_held pgqueue.receipt := pgqueue.lock_receipt(receipt, false);
  v_expires_at timestamptz := clock_timestamp() + v_visible_ms * interval '1 ms';
begin
  update pgqueue.receipt r set expires_at = v_expires_at where r.id = v_held.id;
  return v_expires_at;
end $$;
