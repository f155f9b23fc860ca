-- Stores progress, given as {id: [ticket, JSON text]}, for the jobs that the process still owns.
-- It never waits for a lock, and returns the ids that it had to skip.
create or replace function pgqueue.save_progress(p_process integer, p_updates jsonb) returns json
language plpgsql :index_plans as $$
declare
  v_owned bigint[] := array(
    select id from pgqueue.job
    where id = any (array(select key::bigint from jsonb_object_keys(p_updates) key))
      and process_id = p_process and ticket = (p_updates -> id::text -> 0)::bigint
  );
  v_saved bigint[];
  v_watched bigint[];
begin
  with saved as (
    update pgqueue.job set progress = (p_updates -> id::text ->> 1)::json
    where id = any (array(
      select id from pgqueue.job
      where id = any (v_owned)
        and process_id = p_process and ticket = (p_updates -> id::text -> 0)::bigint
      for update skip locked
    ))
    returning id, watched
  )
  select array_agg(id), array_agg(id) filter (where watched) into v_saved, v_watched from saved;

  perform pgqueue.announce(v_watched);
  return to_json(array(select unnest(v_owned)::text except select unnest(v_saved)::text));
end $$;

-- Marks jobs as watched, so that their changes are announced. It passes over those that are locked,
-- unless `p_waits`.
create or replace function pgqueue.mark_watched(p_ids bigint[], p_waits boolean default false) returns void
language plpgsql :pinned_plans as $$
declare
  v_queue record;
begin
  if p_waits then
    perform from pgqueue.job where id = any (p_ids) and watched is null order by id for update;
  end if;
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
