-- How many of the next jobs match a filter, and whose they are, as a MatchCount; see find_jobs.
create or replace function pgqueue.count_matches(p_filter jsonb, p_cursor jsonb) returns json
language plpgsql stable :pinned_plans as $$
declare
  v_matches json := pgqueue.match_jobs(p_filter, p_cursor, 2000);
  v_ids bigint[] := array(select json_array_elements_text(v_matches -> 'ids')::bigint);
begin
  return json_build_object('next', v_matches -> 'next', 'lastId', v_matches -> 'lastId', 'linked', v_matches -> 'linked',
    'asOf', pgqueue.to_micros(statement_timestamp())::text, 'owners', array(
    select json_build_object('queue', queue, 'kind', kind, 'group', "group", 'count', count(*), 'ordered', count(ordering_key))
    from pgqueue.jobs where id = any (v_ids)
    group by queue, kind, "group"
  ));
end $$;

-- The next dead jobs of one queue, or with a null `p_queue` of each, newest first and grouped by their
-- last error's pattern, as DeadGroups. A call reads for a bounded time, because a job's errors can be
-- large, and goes on from the `next` of the one before. A group that is like one of the `p_known` jobs
-- names it, so that the caller can add up the calls without seeing the patterns, which may hold secrets.
-- Sorts are off for the reason that scan_dead gives.
create or replace function pgqueue.group_dead_jobs(
  p_queue text, p_from_queue text, p_before bigint, p_known bigint[]
) returns json
language plpgsql stable :pinned_plans set enable_sort = off set enable_incremental_sort = off as $$
declare
  c_last_id constant bigint := 9223372036854775807;
  c_deadline constant timestamptz := clock_timestamp() + interval '70 ms';
  v_first text := coalesce(p_queue, '');
  v_from text := coalesce(p_from_queue, p_queue, (select max(queue) from pgqueue.dead_job));
begin
  return (
    with looked_at as materialized (
      select queue, id, ended_at, position, (errors -> -1 ->> 'message') collate "C" as message,
        pgqueue.cause_pattern(errors -> -1) as pattern
      from (
        select queue, id, ended_at, errors, row_number() over (order by queue desc, id desc) as position
        from pgqueue.dead_job
        where (queue, id) < (v_from, coalesce(p_before, c_last_id)) and queue >= v_first
        order by queue desc, id desc
        limit 10000
      ) newest
      where position <= 20 or clock_timestamp() < c_deadline
    ), known as materialized (
      select queue, id, (errors -> -1 ->> 'message') collate "C" as message,
        pgqueue.cause_pattern(errors -> -1) as pattern
      from pgqueue.dead_job where id = any (p_known)
    ), largest as (
      select queue, pattern, count(*), min(message) as least, max(message) as greatest, max(id) as sample,
        min(ended_at) as first_at, max(ended_at) as last_at, count(*) over () as total
      from looked_at group by queue, pattern
      order by count(*) desc, max(id) desc limit 50
    )
    select json_build_object(
      'complete', not exists (select from largest where total > 50),
      'next', (
        select json_build_object('queue', l.queue, 'id', l.id::text)
        from (select queue, id from looked_at order by position desc limit 1) l
        where (
          select d.id from pgqueue.dead_job d where (d.queue, d.id) < (l.queue, l.id) and d.queue >= v_first
          order by d.queue desc, d.id desc limit 1
        ) is not null
      ),
      'groups', array(
        select json_build_object(
          'queue', g.queue, 'count', g.count, 'sampleId', g.sample::text, 'like', k.id::text,
          'encoded', pgqueue.is_encoded(g.pattern),
          'varies', not pgqueue.is_encoded(g.pattern) and coalesce(g.least <> g.greatest or g.least <> k.message, false),
          'firstAt', pgqueue.epoch_ms(g.first_at), 'lastAt', pgqueue.epoch_ms(g.last_at),
          'message', case
            when pgqueue.is_encoded(g.pattern) then '"Encoded errors, which cannot be grouped"' else s.error -> 'message'
          end,
          'code', case when not pgqueue.is_encoded(g.pattern) then s.error -> 'code' end,
          'cause', case when not pgqueue.is_encoded(g.pattern) then s.error -> 'cause' end,
          'sampleAt', s.error -> 'at'
        )
        from largest g
        cross join lateral (select errors -> -1 as error from pgqueue.dead_job where id = g.sample limit 1) s
        left join lateral (select * from known where (queue, pattern) = (g.queue, g.pattern) limit 1) k on true
        order by g.count desc, g.sample desc
      )
    )
  );
end $$;

-- Up to `p_limit` of a flow's jobs with their states and edges, as a FlowGraph. Those that hold it up
-- are chosen first.
create or replace function pgqueue.get_flow(p_id bigint, p_limit integer) returns json
language plpgsql stable :pinned_plans as $$
declare
  -- Without `+ 0`, the planner could get the order by reading every flow's nodes from the primary key.
  v_ids bigint[] := array(select job_id from pgqueue.flow_node where flow_id = p_id order by job_id + 0);
  v_blockers bigint[] := array(
    select id from (
      select id, 0 as rank from pgqueue.dead_job where id = any (v_ids)
      union all
      select id, case when errors is null then 2 else 1 end from pgqueue.job
      where id = any (v_ids) and gate is distinct from 'flow'
    ) unfinished
    order by rank, id limit p_limit
  );
  v_shown bigint[] := array(
    select job_id from pgqueue.flow_node where job_id = any (v_ids)
    order by job_id <> all (v_blockers), outcome is not null, job_id + 0 limit p_limit
  );
begin
  return json_build_object(
    'size', cardinality(v_ids), 'blockers', v_blockers::text[],
    'nodes', array(
      select json_build_object(
        'id', node.job_id::text, 'name', node.name, 'queue', node.queue,
        'state', coalesce(node.outcome, (select state from pgqueue.jobs where id = node.job_id)),
        'after', node.parent_ids[:p_limit]::text[]
      )
      from pgqueue.flow_node node
      where node.job_id = any (v_shown)
      order by node.job_id
    )
  );
end $$;

-- The job whose steps this one undid, which may be kept for longer than it is.
create or replace function pgqueue.undone_by(p_id bigint) returns text
language sql stable as $$
  select job_id::text from pgqueue.compensation where runner_id = p_id
$$;

-- The results of these jobs' steps, as {job id: [result, ...]}. Jobs without steps are left out.
create or replace function pgqueue.list_step_results(p_ids bigint[]) returns json
language plpgsql stable :pinned_plans as $$
begin
  return (
    select coalesce(json_object_agg(job_id, results), '{}')
    from (
      select job_id, json_agg(result) as results from pgqueue.step
      where job_id = any (p_ids)
      group by job_id
    ) per_job
  );
end $$;

-- The JSON Schema that a job stored when it began to wait for this message; see noteSchemas.
create or replace function pgqueue.message_schema(p_id bigint, p_name text) returns json
language sql stable as $$
  select json_build_object('result', (select result from pgqueue.step where job_id = p_id and name = E'\x1fschema ' || p_name))
$$;
