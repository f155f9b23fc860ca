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
