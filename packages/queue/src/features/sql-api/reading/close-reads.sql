-- Deletes those of readers' claims that have no running job left, and wakes the queues in which the
-- jobs that stopped have made room.
--
-- Nothing writes to a claim before that, so transactions that finish jobs of one read never wait for
-- each other. If its last jobs are finished side by side, each sees another still running, and
-- maintenance deletes the claim.
create or replace function pgqueue.close_reads(p_processes integer[], p_tickets bigint[], p_queues_to_wake text[])
returns void
language plpgsql as $$
begin
  delete from pgqueue.claim c
  where c.process_id = any (p_processes) and c.ticket = any (p_tickets)
    -- Jobs are mostly finished in order, so the last one is the likeliest to be running.
    and (
      select j.id from pgqueue.job j
      where j.id = any (c.job_ids) and j.process_id = c.process_id and j.ticket = c.ticket
      order by j.id desc
      limit 1
    ) is null;

  if p_queues_to_wake is not null then
    perform pgqueue.wake(queue, clock_timestamp()) from (select distinct unnest(p_queues_to_wake)) woken (queue);
  end if;
end $$;
