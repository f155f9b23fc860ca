-- False once a process has missed three renewals of its lease.
create or replace function pgqueue.is_renewing(p_process pgqueue.process) returns boolean
language sql as $$
  select not p_process.lost
    and p_process.renewed_at > clock_timestamp() - p_process.short_lease_ms * interval '1 ms'
$$;
