-- Takes jobs that a process hands back unstarted off the rate limits that counted them.
create or replace function pgqueue.refund_starts(p_process integer, p_tickets bigint[], p_ids bigint[])
returns void
language plpgsql as $$
declare
  v_queues text[] := array(
    select distinct queue from pgqueue.claim
    where process_id = p_process and ticket = any (p_tickets) and start_by is not null
    order by queue
  );
begin
  if v_queues = '{}' then
    return;
  end if;
  -- Claims write the buckets in no fixed order, under these locks.
  begin
    perform pg_advisory_xact_lock(hashtext('pgqueue:queue'), hashtext(queue)) from unnest(v_queues) queue;
    perform pgqueue.lock_budgets(v_queues);
  exception when lock_not_available then
    -- A reader may hold them for long, and all of the process's outcomes wait behind this batch.
    -- Starts that stay counted only make the limit err on the slow side.
    return;
  end;

  perform pgqueue.count_starts(c.queue, unstarted.groups, l.limits, c.start_by, -1)
  from pgqueue.claim c
  cross join lateral (
    select array_agg(j.group_key) filter (where j.group_key <> '') || array_agg(''::text) as groups
    from pgqueue.job j
    where j.id = any (p_ids) and j.process_id = p_process and j.ticket = c.ticket
  ) unstarted
  left join pgqueue.queue_limits(c.queue) l on true
  where c.process_id = p_process and c.ticket = any (p_tickets) and c.start_by is not null;
end $$;
