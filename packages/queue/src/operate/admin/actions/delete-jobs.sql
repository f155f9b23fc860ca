-- Deletes locked jobs with all that is stored beside them. They are cancelled first, which lets their
-- flows, ordering keys and watchers know. `refused` maps an id to the reason why it stays.
create or replace function pgqueue.delete_jobs(
  p_ids bigint[], p_frees_keys boolean default true, out changed integer, out refused jsonb
)
language plpgsql as $$
declare
  v_ids bigint[];
  v_flows bigint[] := array(select flow_id from pgqueue.jobs where id = any (p_ids) and flow_id is not null);
begin
  -- A job that completeWith has marked has completed, and only awaits its outcome.
  perform pgqueue.end_jobs(
    array(select id from pgqueue.job where id = any (p_ids) and completion is not null), 'completed'
  );
  select jsonb_object_agg(id, case when cancelling then 'stopping' else 'running' end) into refused
  from pgqueue.job where id = any (p_ids) and process_id is not null;
  v_ids := array(select id from unnest(p_ids) id where (refused ? id::text) is not true);

  perform pgqueue.cancel_jobs(array(
    select id from pgqueue.job where id = any (v_ids)
    union all
    select id from pgqueue.dead_job where id = any (v_ids) and (flow_id is not null or has_steps)
  ));
  perform pgqueue.remove_ended(v_ids);
  perform pgqueue.forget_jobs(v_ids);
  delete from pgqueue.key_hold where p_frees_keys and job_id = any (v_ids);
  -- A flow keeps its jobs' results for the jobs after them, of which a finished one has none.
  update pgqueue.flow_node set result = null
  where flow_id = any (array(select id from pgqueue.flow where id = any (v_flows) and unfinished = 0))
    and result is not null;
  changed := cardinality(v_ids);
end $$;
