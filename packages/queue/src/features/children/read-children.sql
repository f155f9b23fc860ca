-- When a step's children gave it its answer, or null if they have not. That takes the end of all of them or,
-- if it fails fast, of one that did not complete. Whatever they have to undo must be undone first.
create or replace function pgqueue.children_answered_at(p_id bigint, p_step text) returns timestamptz
language plpgsql stable as $$
declare
  v_counts record;
begin
  select
    max(counted_at) as at, sum(total - completed - dead - cancelled) as unfinished, sum(undoing) as undoing,
    bool_or(fails_fast) and sum(dead + cancelled) > 0 as has_failed
  into v_counts
  from pgqueue.child_count where parent_id = p_id and step = p_step;
  if v_counts.undoing > 0 or v_counts.unfinished > 0 and v_counts.has_failed is not true then
    return null;
  elsif v_counts.unfinished > 0 then
    -- The rest are reported as cancelled, so that must be certain.
    perform from pgqueue.job
    where id = any (pgqueue.child_ids_of(p_id, p_step)) and (cancelling is not true or must_compensate) is true
    limit 1;
    return case when not found then v_counts.at end;
  end if;
  return v_counts.at;
end $$;

create or replace function pgqueue.child_ids_of(p_id bigint, p_step text) returns bigint[]
language plpgsql stable as $$
begin
  return (select child_ids from pgqueue.step where job_id = p_id and name = p_step);
end $$;

-- The outcomes of a step's children after the id `p_after`, as {endedAt, isAll, outcomes: [[id, state,
-- result as JSON text, error], ...]}: as many as make a modest reply. Until the step has its answer, `endedAt`
-- is null, and with `p_only_if_ended` there are no outcomes. An undo asks for the `p_latest` ones.
create or replace function pgqueue.read_children(
  p_id bigint, p_step text, p_after bigint, p_only_if_ended boolean, p_latest boolean default false
) returns json
language plpgsql stable :pinned_plans as $$
declare
  c_most_bytes constant integer := 4 * 1024 * 1024;
  v_ended_at timestamptz := pgqueue.children_answered_at(p_id, p_step);
  v_outcome json;
  v_outcomes json[] := '{}';
  v_bytes bigint := 0;
begin
  if v_ended_at is null and p_only_if_ended then
    return '{"endedAt": null, "isAll": true, "outcomes": []}';
  end if;

  for v_outcome in
    select case
      when p_latest and has_completed_since then json_build_array(child_id::text, 'completed', result::text, null)
      else json_build_array(child_id::text, coalesce(state, 'cancelled'), result::text, error)
    end
    from unnest(pgqueue.child_ids_of(p_id, p_step)) child_id
    -- `offset 0` keeps this a look-up by key for each child, in their order.
    left join lateral (select * from pgqueue.child_outcome where parent_id = p_id and job_id = child_id offset 0) o on true
    where child_id > p_after
  loop
    v_outcomes := v_outcomes || v_outcome;
    v_bytes := v_bytes + octet_length(v_outcome::text);
    exit when v_bytes > c_most_bytes;
  end loop;
  return json_build_object(
    'endedAt', 1000 * date_part('epoch', v_ended_at), 'isAll', v_bytes <= c_most_bytes, 'outcomes', v_outcomes
  );
end $$;

-- Those of a job's steps whose children may have given them an answer.
create or replace function pgqueue.steps_with_news(p_id bigint) returns json
language plpgsql stable :pinned_plans as $$
begin
  return to_json(array(select distinct step || '' from pgqueue.child_count where parent_id = p_id and has_news));
end $$;

-- The sums of all of a job's steps, as one row.
create or replace function pgqueue.child_totals(p_id bigint)
returns table (total bigint, completed bigint, dead bigint, cancelled bigint, undoing bigint)
language sql stable as $$
  select sum(total), sum(completed), sum(dead), sum(cancelled), sum(undoing) from (
    select * from pgqueue.child_count where parent_id = p_id and step = ''
    union all
    select * from pgqueue.child_count
    where parent_id = p_id and not exists (select from pgqueue.child_count where parent_id = p_id and step = '')
  ) counts
$$;

-- The counts of all of a job's children as {total, completed, dead, cancelled}, or null if it has none.
create or replace function pgqueue.count_children(p_id bigint) returns json
language plpgsql stable as $$
begin
  return (
    select json_build_object('total', total, 'completed', completed, 'dead', dead, 'cancelled', cancelled)
    from pgqueue.child_totals(p_id) where total > 0
  );
end $$;

-- The next of a job's children, by id, as scan_jobs gives the jobs of a queue. One that is not kept, or
-- lacks `p_queue` or `p_tag`, comes with no state, so that the cursor moves past it.
create or replace function pgqueue.scan_children(p_id bigint, p_queue text, p_tag text, p_after jsonb, p_limit integer)
returns table (id bigint, state text, group_key text, payload json, errors jsonb, meta jsonb, kind text, sort_key jsonb)
language plpgsql stable as $$
#variable_conflict use_column
begin
  return query
    select child_id, j.state, coalesce(j."group", ''), j.payload, j.errors, j.meta, j.kind, jsonb_build_object('id', child_id::text)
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
