-- The next jobs that have a tag, by id, as scan_jobs gives those of a queue. A job that is not in
-- `p_queue` comes with no state, so that the cursor moves past it.
create or replace function pgqueue.scan_tagged(
  p_tag text, p_queue text, p_oldest_first boolean, p_after jsonb, p_limit integer
) returns table (
  id bigint, state text, group_key text, payload json, errors jsonb, meta jsonb, sort_key jsonb
)
language plpgsql stable as $$
#variable_conflict use_column
declare
  v_id bigint := p_after ->> 'id';
  v_ids bigint[];
begin
  -- The tag is given as a range of (tag, job_id). With `tag =`, the planner could get the order from
  -- job_tag_job, and read every other tag's jobs on the way.
  if p_oldest_first then
    v_ids := array(
      select job_id from pgqueue.job_tag where (tag, job_id) > (p_tag, coalesce(v_id, 0)) and tag <= p_tag
      order by tag, job_id limit p_limit
    );
  else
    v_ids := array(
      select job_id from pgqueue.job_tag
      where (tag, job_id) < (p_tag, coalesce(v_id, 9223372036854775807)) and tag >= p_tag
      order by tag desc, job_id desc limit p_limit
    );
  end if;
  return query
    select t.id, j.state, coalesce(j."group", ''), j.payload, j.errors, j.meta, jsonb_build_object('id', t.id::text)
    from unnest(v_ids) with ordinality t (id, position)
    -- `offset 0` keeps this a look-up by id for each job.
    left join lateral (select * from pgqueue.jobs where jobs.id = t.id offset 0) j on j.queue = coalesce(p_queue, j.queue)
    order by t.position;
end $$;
