-- The gate of a job that waits for nothing but its time.
create or replace function pgqueue.gate_for(p_group text, p_run_at timestamptz, p_now timestamptz)
returns text
language sql immutable as $$
  select case when p_group <> '' and p_run_at > p_now then 'timer' end
$$;
