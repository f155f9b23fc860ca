-- Whether a process counts as alive to whoever looks. Only another process marks one as lost, so
-- the last one to die is never marked.
create or replace function pgqueue.holds_lease(p_process pgqueue.process) returns boolean
language sql stable as $$
  select not p_process.lost
    and p_process.renewed_at > statement_timestamp() - p_process.lease_ms * interval '1 ms'
$$;
