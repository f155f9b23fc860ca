-- Takes jobs that a process hands back unstarted off the rate limits that counted them.
create or replace function pgqueue.refund_starts(p_process integer, p_tickets bigint[], p_ids bigint[])
returns void
language plpgsql as $$
declare
  v_refund record;
begin
  for v_refund in
    select c.queue, c.start_by, unstarted.group_key, unstarted.starts
    from pgqueue.claim c
    cross join lateral (
      select coalesce(j.group_key, '') as group_key, count(*) as starts
      from pgqueue.job j
      where j.id = any (p_ids) and j.process_id = p_process and j.ticket = c.ticket
      -- The rollup adds the queue's total, as in count_starts.
      group by rollup (j.group_key)
      having j.group_key is distinct from ''
    ) unstarted
    where c.process_id = p_process and c.ticket = any (p_tickets) and c.start_by is not null
    order by c.queue
  loop
    -- Claims update these buckets in no fixed order while they hold the queue's lock. Taking it here
    -- too prevents a deadlock with them.
    perform pg_advisory_xact_lock(hashtext('pgqueue:queue'), hashtext(v_refund.queue));
    update pgqueue.rate_bucket set starts = greatest(0, starts - v_refund.starts)
    where queue = v_refund.queue and group_key = v_refund.group_key and started_by = (
      select min(started_by) from pgqueue.rate_bucket
      where queue = v_refund.queue and group_key = v_refund.group_key
        and started_by > v_refund.start_by
    )
      -- The bucket must begin before `start_by`. If theirs has been pruned, the next one counts other
      -- jobs.
      and started_by - (expires_at - started_by) / 100 <= v_refund.start_by;
  end loop;
end $$;
