-- The next jobs of one part of a queue (see find_jobs), in the order of that part's index. Each
-- comes with its sort key, {id, at?, priority?, group?}, from which a later scan goes on as `p_after`.
create or replace function pgqueue.scan_jobs(
  p_queue text, p_part text, p_states text[], p_group text, p_after jsonb, p_limit integer
) returns table (
  id bigint, state text, group_key text, payload json, errors jsonb, meta jsonb, kind text, sort_key jsonb
)
language plpgsql stable as $$
#variable_conflict use_column
declare
  c_last_id constant bigint := 9223372036854775807;
  c_small_group constant integer := 3000;
  v_id bigint := p_after ->> 'id';
  v_at timestamptz := pgqueue.from_micros((p_after ->> 'at')::bigint);
  v_to timestamptz := 'infinity';
begin
  if p_part in ('timer', 'suspect') then
    v_at := coalesce(v_at, case when 'ready' <> all (p_states) then statement_timestamp() end);
    v_to := case when 'scheduled' = any (p_states) then v_to else statement_timestamp() end;
  end if;

  if p_part in ('flow', 'key', 'order', 'timer', 'suspect') and p_group is not null and (
    -- A group's index has no ids, so a page sorts all jobs with one time. That suits only a small group.
    select count(*) < c_small_group from (
      select from pgqueue.job
      where group_key = p_group and group_key > '' and queue_hash = pgqueue.hash_of(p_queue) and gate = p_part
      limit c_small_group
    ) counted
  ) then
    return query
      select id, pgqueue.state_of(j), group_key, payload, errors, meta, kind,
        jsonb_build_object('id', id::text, 'at', pgqueue.to_micros(run_at)::text)
      from pgqueue.job j
      where group_key = p_group and group_key > '' and queue_hash = pgqueue.hash_of(p_queue) and gate = p_part
        -- With a plain `queue =`, the planner may choose job_gated, which has every group's jobs.
        and queue || '' = p_queue and process_id is null
        and (run_at, id) > (coalesce(v_at, '-infinity'), coalesce(v_id, 0)) and run_at <= v_to
      order by run_at, id limit p_limit;
  elsif p_part in ('flow', 'key', 'order', 'timer', 'suspect') then
    return query
      select id, pgqueue.state_of(j), group_key, payload, errors, meta, kind,
        jsonb_build_object('id', id::text, 'at', pgqueue.to_micros(run_at)::text)
      from pgqueue.job j
      where queue = p_queue and gate = p_part and process_id is null
        and (run_at, id) > (coalesce(v_at, '-infinity'), coalesce(v_id, 0)) and run_at <= v_to
      order by run_at, id limit p_limit;
  elsif p_part = 'parked' then
    return query
      select id, pgqueue.state_of(j), group_key, payload, errors, meta, kind, jsonb_build_object('id', id::text)
      from pgqueue.parked_jobs(p_queue, coalesce(v_id, 0), p_limit) j;
  elsif p_part = 'lanes' then
    return query
      select id, pgqueue.state_of(j), group_key, payload, errors, meta, kind,
        jsonb_build_object(
          'id', id::text, 'at', pgqueue.to_micros(run_at)::text, 'priority', priority, 'group', group_key
        )
      from pgqueue.scan_lanes(p_queue, p_states, p_group, p_after, p_limit) j;
  elsif p_part = 'running' then
    return query
      select id, pgqueue.state_of(j), group_key, payload, errors, meta, kind, jsonb_build_object('id', id::text)
      from pgqueue.running_jobs(p_queue) j
      where id > coalesce(v_id, 0)
      order by id limit p_limit;
  elsif p_part = 'completed' then
    -- This has no `order by` for the whole, which the planner could meet by sorting the archive. A
    -- lateral join keeps the order of the two subqueries.
    return query
      select a.id, state, group_key, payload, errors, meta, kind,
        jsonb_build_object('id', a.id::text, 'at', pgqueue.to_micros(b.expires_at)::text)
      from (
        select distinct expires_at from pgqueue.archive_batch
        where queue = p_queue and expires_at <= coalesce(v_at, 'infinity')
        order by expires_at desc
      ) b
      cross join lateral (
        select * from pgqueue.archived_job
        where id = any (array(
            select unnest(job_ids) from pgqueue.archive_batch where queue = p_queue and expires_at = b.expires_at
          ))
          and expires_at = b.expires_at
          and id < case when b.expires_at = v_at then v_id else c_last_id end
        order by id desc limit p_limit
      ) a
      limit p_limit;
  elsif p_part in ('oldest dead', 'newest dead') then
    return query
      select id, state, group_key, payload, errors, meta, kind, jsonb_build_object('id', id::text)
      from pgqueue.scan_dead(p_queue, p_group, p_part = 'oldest dead', v_id, p_limit);
  elsif p_part = 'cancelled' then
    -- The queue is given as a range, for the reason that scan_dead gives.
    return query
      select id, state, group_key, payload, errors, meta, kind, jsonb_build_object('id', id::text)
      from pgqueue.archived_job
      where (queue, id) < (p_queue, coalesce(v_id, c_last_id)) and queue >= p_queue and state = 'cancelled'
      order by queue desc, id desc limit p_limit;
  end if;
end $$;

-- A queue's next dead jobs after `p_id`, by id. With `p_group` it may leave out other groups' jobs.
-- Sorts are off, since the planner would otherwise read all of the queue's jobs through dead_job_end,
-- and sort them for each page.
create or replace function pgqueue.scan_dead(
  p_queue text, p_group text, p_oldest_first boolean, p_id bigint, p_limit integer
) returns setof pgqueue.dead_job
language plpgsql stable set enable_sort = off set enable_incremental_sort = off as $$
declare
  c_last_id constant bigint := 9223372036854775807;
  c_small_group constant integer := 3000;
  v_ids bigint[];
begin
  -- A group's index has no order, so it serves only a group whose jobs can all be read for each page.
  if p_group is not null and (
    select count(*) from (
      select from pgqueue.dead_job where group_key = p_group and group_key > '' limit c_small_group
    ) counted
  ) < c_small_group then
    -- With a plain `queue =`, the planner may choose an index that has every group's jobs.
    v_ids := array(select id from pgqueue.dead_job where group_key = p_group and group_key > '' and queue || '' = p_queue);
    return query
      select job.*
      from (
        select id from unnest(v_ids) id
        where p_id is null or case when p_oldest_first then id > p_id else id < p_id end
        order by case when p_oldest_first then id else -id end limit p_limit
      ) page
      -- `offset 0` keeps this a look-up by id for each job, in the page's order.
      cross join lateral (select * from pgqueue.dead_job where id = page.id offset 0) job;
  elsif p_oldest_first then
    -- Here and below, the queue is given as a range of (queue, id). With `queue =`, the planner could
    -- get the order from the primary key, and read every other queue's jobs on the way.
    return query
      select * from pgqueue.dead_job where (queue, id) > (p_queue, coalesce(p_id, 0)) and queue <= p_queue
      order by queue, id limit p_limit;
  else
    return query
      select * from pgqueue.dead_job where (queue, id) < (p_queue, coalesce(p_id, c_last_id)) and queue >= p_queue
      order by queue desc, id desc limit p_limit;
  end if;
end $$;

-- The next jobs that have a tag, or without one of `p_ids`, by id, as scan_jobs gives those of a queue. A job
-- that is not in `p_queue` comes with no state, so that the cursor moves past it.
create or replace function pgqueue.scan_tagged(
  p_tag text, p_ids bigint[], p_queue text, p_oldest_first boolean, p_after jsonb, p_limit integer
) returns table (
  id bigint, state text, group_key text, payload json, errors jsonb, meta jsonb, kind text, sort_key jsonb
)
language plpgsql stable as $$
#variable_conflict use_column
declare
  v_id bigint := p_after ->> 'id';
  v_ids bigint[];
begin
  if p_tag is null then
    v_ids := array(select distinct id from unnest(p_ids) id where id > coalesce(v_id, 0) order by id limit p_limit);
  elsif p_oldest_first then
    -- The tag is given as a range of (tag, job_id). With `tag =`, the planner could get the order from
    -- job_tag_job, and read every other tag's jobs on the way.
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
    select t.id, j.state, coalesce(j."group", ''), j.payload, j.errors, j.meta, j.kind, jsonb_build_object('id', t.id::text)
    from unnest(v_ids) with ordinality t (id, position)
    -- `offset 0` keeps this a look-up by id for each job.
    left join lateral (select * from pgqueue.jobs where jobs.id = t.id offset 0) j on j.queue = coalesce(p_queue, j.queue)
    order by t.position;
end $$;
