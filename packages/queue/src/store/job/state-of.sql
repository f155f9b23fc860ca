-- The public state of a job in the live table, given the first place in its ordering key's line.
-- The job in that place keeps its gate until the next claim, but it waits for no other job.
create or replace function pgqueue.state_in_line(p_job pgqueue.job, p_first_place bigint) returns text
language sql stable as $$
  select case
    when p_job.cancelling then 'cancelled'
    when p_job.completion is not null then 'completed'
    when p_job.process_id is not null then 'running'
    when p_job.gate = 'flow' then 'blocked'
    -- With `=`, a job behind no gate gives null here, and Postgres goes on to look up the first place.
    when p_job.gate is not distinct from 'order' and p_job.line_place > p_first_place then 'blocked'
    when p_job.run_at > statement_timestamp() then case when p_job.parked then 'blocked' else 'scheduled' end
    else 'ready'
  end
$$;

-- Once this is inlined, the first place is looked up only for a job behind that gate.
create or replace function pgqueue.state_of(p_job pgqueue.job) returns text
language sql stable as $$
  select pgqueue.state_in_line(p_job, pgqueue.first_place(p_job.line))
$$;
