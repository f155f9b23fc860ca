-- Marks jobs as watched, so that their changes are announced. It passes over those that are locked.
create or replace function pgqueue.mark_watched(p_ids bigint[]) returns void
language plpgsql :pinned_plans as $$
declare
  v_queue record;
begin
  for v_queue in
    with marked as (
      update pgqueue.job set watched = true
      where id = any (array(
        select id from pgqueue.job where id = any (p_ids) and watched is null for update skip locked
      ))
      returning queue, run_at, process_id
    )
    select queue, min(run_at) as run_at from marked where process_id is null group by queue
  loop
    -- A claim may have skipped these jobs while they were locked here.
    perform pgqueue.wake(v_queue.queue, v_queue.run_at);
  end loop;
end $$;
