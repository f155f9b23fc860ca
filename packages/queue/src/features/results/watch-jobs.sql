-- Marks jobs as watched, so that their changes are announced, and returns where they stand.
-- A job that someone else has locked comes back with `watched` false, to be asked for again.
-- Large results end the reply early, with `next`: the lowest id that it does not cover.
-- Returns {seen, next}.
create or replace function pgqueue.watch_jobs(p_ids bigint[]) returns json
language plpgsql :pinned_plans as $$
declare
  c_most_bytes constant integer := 32 * 1024 * 1024;
  v_job record;
  v_seen json;
  v_all json[] := '{}';
  v_bytes bigint := 0;
begin
  perform pgqueue.mark_watched(p_ids);

  for v_job in
    select
      id, pgqueue.state_of(job) as state, attempt, progress, watched is true as watched,
      pgqueue.result_of(completion) as result, completion ->> 'error' as result_error,
      errors -> -1 ->> 'message' as error, has_steps
    from pgqueue.job where id = any (p_ids)
    union all
    select id, state, attempt, progress, true, result, result_error, errors -> -1 ->> 'message', has_steps
    from pgqueue.ended_job where id = any (p_ids)
    order by id
  loop
    if v_bytes > c_most_bytes then
      return json_build_object('seen', v_all, 'next', v_job.id::text);
    end if;
    v_seen := json_build_object(
      'id', v_job.id::text, 'state', v_job.state, 'attempt', v_job.attempt,
      'watched', v_job.watched, 'progressJson', v_job.progress::text, 'resultJson', v_job.result::text,
      'resultError', v_job.result_error, 'error', v_job.error,
      'children', case when v_job.has_steps then pgqueue.count_children(v_job.id)::text end
    );
    v_all := v_all || v_seen;
    v_bytes := v_bytes + octet_length(v_seen::text);
  end loop;
  return json_build_object('seen', v_all);
end $$;
