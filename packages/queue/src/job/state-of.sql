-- The public state of a job in the live table.
create or replace function pgqueue.state_of(p_job pgqueue.job) returns text
language sql stable as $$
  select case
    when p_job.cancelling then 'cancelled'
    when p_job.process_id is not null then 'running'
    when p_job.gate in ('flow', 'order') then 'blocked'
    when p_job.run_at > statement_timestamp() then 'scheduled'
    else 'ready'
  end
$$;
