-- Lifts the 'timer' gate of grouped jobs that have come due, which puts them in their lanes.
create or replace function pgqueue.admit_timers(p_queue text, p_now timestamptz) returns void
language plpgsql as $$
declare
  v_from timestamptz;
begin
  with admitted as (
    update pgqueue.job set gate = null
    where id = any (array(
      select id from pgqueue.job
      where queue = p_queue and gate = 'timer' and run_at <= p_now
      order by run_at
      limit 2000
      for update skip locked
    ))
    returning run_at
  )
  select min(run_at) into v_from from admitted;

  if v_from is not null then
    perform pgqueue.wake(p_queue, v_from);
  end if;
end $$;
