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

-- Deletes locked jobs, and returns how many. A running one is cancelled, and is not kept once its
-- handler has ended.
create or replace function pgqueue.erase_jobs(p_ids bigint[]) returns integer
language plpgsql as $$
declare
  v_running bigint[];
begin
  select array(select jsonb_object_keys(refused)::bigint) into v_running from pgqueue.delete_jobs(p_ids);
  update pgqueue.job set keep_ms = 0 where id = any (v_running);
  delete from pgqueue.key_hold where job_id = any (v_running);
  perform pgqueue.cancel_jobs(v_running);
  return cardinality(p_ids);
end $$;

-- Deletes ended jobs before their time, and the archive's batches that this leaves empty: lists
-- would otherwise look for each of those jobs until it had expired.
create or replace function pgqueue.remove_ended(p_ids bigint[]) returns void
language plpgsql as $$
declare
  v_batch record;
begin
  for v_batch in
    with removed as (delete from pgqueue.ended_job where id = any (p_ids) returning queue, expires_at)
    select distinct queue, expires_at from removed where expires_at is not null
  loop
    delete from pgqueue.archive_batch
    where ctid = any (array(
      select b.ctid from pgqueue.archive_batch b
      where b.queue = v_batch.queue and b.expires_at = v_batch.expires_at
        and not exists (
          -- `offset 0` keeps this a look-up by id for each batch, instead of a join with the whole
          -- archive.
          select from pgqueue.archived_job where id = any (b.job_ids) and expires_at = b.expires_at offset 0
        )
      -- Pruning locks the batch first and then its jobs, the reverse of this. Skipping avoids a
      -- deadlock.
      for update skip locked
    ));
  end loop;
end $$;
