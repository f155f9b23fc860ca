-- Public: lets a receipt last for `visibility` from now, and returns its new end.
create or replace function pgqueue.extend_job(receipt uuid, visibility interval default '30 s')
returns timestamptz
language plpgsql :index_plans as $$
declare
  v_visible_ms bigint := pgqueue.checked_interval(visibility, 'extend_job.visibility', 1);
  v_extended record;
begin
  update pgqueue.receipt r set expires_at = clock_timestamp() + v_visible_ms * interval '1 ms'
  from pgqueue.job j
  where r.id = extend_job.receipt and r.expires_at > clock_timestamp()
    and j.id = r.job_id and j.process_id = r.process_id and j.ticket = r.ticket
  returning r.expires_at, case when j.cancelling then j.id end as cancelled_id into v_extended;

  if not found or v_extended.cancelled_id is not null then
    perform pgqueue.refuse_receipt(v_extended.cancelled_id);
  end if;
  return v_extended.expires_at;
end $$;
