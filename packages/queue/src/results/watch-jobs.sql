-- Marks jobs as watched, so that their changes are announced, and returns where they stand.
-- A job that someone else has locked comes back with `watched` false, to be asked for again.
create or replace function pgqueue.watch_jobs(p_ids bigint[]) returns json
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

  return (
    select coalesce(json_agg(seen), '[]')
    from (
      select
        id::text, pgqueue.state_of(job) as state, attempt, progress::text, watched is true as watched,
        null as result, null as "resultError", errors -> -1 ->> 'message' as error
      from pgqueue.job where id = any (p_ids)
      union all
      select
        id::text, state, attempt, progress::text, true,
        result::text, result_error, errors -> -1 ->> 'message'
      from pgqueue.ended_job where id = any (p_ids)
    ) seen
  );
end $$;
