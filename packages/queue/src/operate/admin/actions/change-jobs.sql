-- Retries, cancels, deletes or erases those of `p_ids` that are, once locked, in one of `p_states`.
-- Returns {changed: a count, refused: {id: reason}, busy: ids to ask for again, one at a time}.
create or replace function pgqueue.change_jobs(p_action text, p_ids bigint[], p_states text[])
returns json
language plpgsql :pinned_plans as $$
declare
  v_locked bigint[] := pgqueue.lock_jobs(p_ids);
  v_ids bigint[] := array(select id from pgqueue.jobs where id = any (v_locked) and state = any (p_states));
  v_busy text[] := array(
    select id::text from pgqueue.jobs where id = any (array(select unnest(p_ids) except select unnest(v_locked)))
  );
  v_changed integer;
  v_refused jsonb;
begin
  case p_action
    when 'retry' then select * into v_changed, v_refused from pgqueue.retry_jobs(v_ids);
    when 'delete' then select * into v_changed, v_refused from pgqueue.delete_jobs(v_ids);
    when 'erase' then v_changed := pgqueue.erase_jobs(v_ids);
    when 'cancel' then v_changed := pgqueue.cancel_jobs(v_ids);
  end case;

  -- A claim may have skipped the jobs that were locked here and still wait.
  perform pgqueue.wake(queue, min(run_at))
  from pgqueue.job where id = any (v_locked) and process_id is null
  group by queue;
  return json_build_object('changed', v_changed, 'refused', coalesce(v_refused, '{}'), 'busy', v_busy);
end $$;
