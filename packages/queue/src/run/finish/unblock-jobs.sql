-- Lifts the 'flow' gate. Each job goes to the back of its ordering key's line, or else into its lane.
-- It is for jobs whose flow parents have completed, and for jobs that are retried by hand, which
-- retry_jobs inserts behind that gate.
create or replace function pgqueue.unblock_jobs(p_ids bigint[]) returns void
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
      -- Unlike `=`, `is not distinct from` cannot use job_gated, so the plan reads the primary key and
      -- not every gated job. That index yields ids in order, so one key's jobs join its line as they
      -- were enqueued.
      where id = any (p_ids) and gate is not distinct from 'flow'
      returning id, queue, line, watched, group_key
    )
    select
      queue,
      array_agg(id) filter (where watched) as watched_ids,
      array_agg(id) filter (where group_key <> '') as grouped_ids,
      array_agg(queue) filter (where line is not null) as line_queues,
      array_agg(line) filter (where line is not null) as lines
    from opened
    group by queue
  loop
    perform
      pgqueue.ensure_heads(v_queue.line_queues, v_queue.lines, p_at_once => false),
      pgqueue.hint_lanes(v_queue.grouped_ids),
      pgqueue.wake(v_queue.queue, v_now),
      pgqueue.announce(v_queue.watched_ids);
  end loop;
end $$;
