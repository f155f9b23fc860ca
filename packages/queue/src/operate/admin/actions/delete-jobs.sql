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
  select jsonb_object_agg(id, reason) into refused from (
    select id, case when cancelling then 'stopping' when compensates_id is null then 'running' else 'undoing' end
    from pgqueue.job where id = any (p_ids) and (process_id is not null or compensates_id is not null)
    union all
    select id, 'undoing' from pgqueue.dead_job where id = any (p_ids) and compensates_id is not null
  ) staying (id, reason);
  v_ids := array(select id from unnest(p_ids) id where (refused ? id::text) is not true);

  -- Their ends would otherwise pass messages on to new jobs.
  delete from pgqueue.message where job_id = any (v_ids);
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

-- As delete_jobs, but it also erases the copies of their results. A running job is cancelled, and is not kept
-- once its handler has ended.
create or replace function pgqueue.erase_jobs(p_ids bigint[], out changed integer, out refused jsonb)
language plpgsql as $$
declare
  v_running bigint[];
begin
  perform pgqueue.erase_results(p_ids, null);
  select array_agg(key::bigint) filter (where value <> 'undoing'), jsonb_object_agg(key, value) filter (where value = 'undoing')
  into v_running, refused
  from pgqueue.delete_jobs(p_ids) deleted, jsonb_each_text(deleted.refused);
  update pgqueue.job set keep_ms = 0 where id = any (v_running);
  delete from pgqueue.key_hold where job_id = any (v_running);
  delete from pgqueue.message where job_id = any (v_running);
  perform pgqueue.cancel_jobs(coalesce(v_running, '{}'));
  changed := cardinality(p_ids) - (select count(*) from jsonb_object_keys(refused));
end $$;

-- Erases what parents and flows keep of the results and errors of these jobs, and of all that had this tag,
-- which may be long gone. What an undo would need stays until there can be none.
create or replace function pgqueue.erase_results(p_ids bigint[], p_tag text) returns void
-- The indexes on tags can be read only by a bitmap.
language plpgsql set enable_seqscan = off set enable_bitmapscan = on set jit = off set lock_timeout = '5s' as $$
declare
  v_parent record;
  v_nodes bigint[] := array(
    select job_id from pgqueue.flow_node where job_id = any (p_ids) and result is not null
    union
    select job_id from pgqueue.flow_node where tags is not null and tags @> array[p_tag] and result is not null
  );
begin
  for v_parent in
    select parent_id as id, array_agg(id) as child_ids from (
      select parent_id, id from pgqueue.jobs where id = any (p_ids) and parent_id is not null
      union
      select parent_id, job_id from pgqueue.child_outcome where tags is not null and tags @> array[p_tag]
    ) children
    group by parent_id
  loop
    if exists (select from pgqueue.step where job_id = v_parent.id and compensation = 'pending') and exists (
      select from pgqueue.job where id = v_parent.id union all select from pgqueue.compensation where job_id = v_parent.id
    ) then
      update pgqueue.child_outcome set is_erased = true where parent_id = v_parent.id and job_id = any (v_parent.child_ids);
    else
      perform pgqueue.erase_outcomes(v_parent.id, v_parent.child_ids);
    end if;
  end loop;

  perform pgqueue.keep_inputs(array_agg(id)) from pgqueue.job
  where id = any (array(select unnest(child_ids) from pgqueue.flow_node where job_id = any (v_nodes))) and must_compensate;
  update pgqueue.flow_node set result = null, result_error = 'Its job was erased.', tags = null where job_id = any (v_nodes);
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
