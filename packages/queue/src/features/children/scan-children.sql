-- The next of a job's children, by id, as scan_jobs gives the jobs of a queue. One that is not kept, or
-- lacks `p_queue` or `p_tag`, comes with no state, so that the cursor moves past it.
create or replace function pgqueue.scan_children(p_id bigint, p_queue text, p_tag text, p_after jsonb, p_limit integer)
returns table (id bigint, state text, group_key text, payload json, errors jsonb, meta jsonb, sort_key jsonb)
language plpgsql stable as $$
#variable_conflict use_column
begin
  return query
    select child_id, j.state, coalesce(j."group", ''), j.payload, j.errors, j.meta, jsonb_build_object('id', child_id::text)
    from (
      select child_id from pgqueue.step, unnest(child_ids) child_id
      where job_id = p_id and child_id > coalesce((p_after ->> 'id')::bigint, 0)
      order by child_id limit p_limit
    ) child
    -- `offset 0` keeps this a look-up by id for each job.
    left join lateral (select * from pgqueue.jobs where jobs.id = child_id offset 0) j
      on j.queue = coalesce(p_queue, j.queue) and (p_tag is null or p_tag = any (j.tags))
    order by child_id;
end $$;
