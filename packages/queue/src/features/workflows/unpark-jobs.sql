-- Makes locked, parked jobs due.
create or replace function pgqueue.unpark_jobs(p_ids bigint[]) returns void
language plpgsql strict as $$
declare
  v_now timestamptz := clock_timestamp();
  v_queue record;
begin
  for v_queue in
    with resumed as (
      update pgqueue.job set parked = null, gate = null, run_at = least(run_at, v_now)
      where id = any (p_ids) and parked and process_id is null
      returning id, queue, group_key, run_at, watched
    )
    select
      queue, min(run_at) as wake_from,
      array_agg(id) filter (where watched) as watched_ids,
      array_agg(id) filter (where group_key <> '') as grouped_ids
    from resumed
    group by queue
  loop
    perform
      pgqueue.hint_lanes(v_queue.grouped_ids),
      pgqueue.wake(v_queue.queue, v_queue.wake_from),
      pgqueue.announce(v_queue.watched_ids);
  end loop;
end $$;
