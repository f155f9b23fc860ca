-- Lets held jobs wait their turn: at the back of their ordering key's line, or in their lane.
-- For jobs whose flow parents have completed, and for jobs that are retried by hand.
create or replace function pgqueue.open_jobs(p_ids bigint[]) returns void
language plpgsql as $$
declare
  v_now timestamptz := clock_timestamp();
  v_queue record;
begin
  for v_queue in
    with opened as (
      update pgqueue.job set
        run_at = greatest(run_at, v_now),
        line = pgqueue.line_of(queue, group_key, ordering_key),
        line_place = case when ordering_key is not null then nextval('pgqueue.job_id') end,
        gate = case when ordering_key is not null then 'order'
          else pgqueue.gate_for(group_key, run_at, v_now) end
      -- The index yields ids in order, so jobs of one key join its line as they were enqueued.
      where id = any (p_ids) and gate is not distinct from 'flow'
      returning id, queue, line, watched
    )
    select
      queue,
      array_agg(id) filter (where watched) as watched_ids,
      array_agg(queue) filter (where line is not null) as line_queues,
      array_agg(line) filter (where line is not null) as lines
    from opened
    group by queue
  loop
    perform
      pgqueue.review_lines(v_queue.line_queues, v_queue.lines, p_at_once => false),
      pgqueue.wake(v_queue.queue, v_now),
      pgqueue.announce(v_queue.watched_ids);
  end loop;
end $$;
