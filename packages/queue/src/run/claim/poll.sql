-- Finds the jobs that a lost wake-up or a cursor has missed, in one statement for all of a process's
-- queues. For each queue with waiting jobs it gives [queue, milliseconds until work, {priority:
-- cursor}], where each cursor is just before the front of an ungrouped lane. It also hands back the
-- jobs of the process's unheard claims, which are those whose replies never arrived.
-- `p_kinds` has the kinds of those queues whose workers lack some.
create or replace function pgqueue.poll(
  p_queues jsonb, p_process integer, p_last_ticket bigint, p_open_tickets bigint[], p_kinds jsonb default null
) returns json
language plpgsql :pinned_plans as $$
begin
  perform pgqueue.release_unheard_claims(p_process, p_last_ticket, p_open_tickets);
  -- Workers that are full make no claim, and a move must not wait for one: a cancel also stops the job's children.
  perform pgqueue.tend_queue(name) from jsonb_array_elements_text(p_queues) name
  where exists (select from pgqueue.job_hint where queue = name);

  return (
    select coalesce(json_agg(json_build_array(q.name, pgqueue.ms_until(next.due), lanes.fronts)), '[]')
    from jsonb_array_elements_text(p_queues) q (name)
    cross join lateral (
      select
        min(coalesce(f.run_at, now())) as due,
        json_object_agg(f.priority, json_build_array(pgqueue.to_micros(f.run_at), (f.id - 1)::text))
          filter (where f.id is not null) as fronts
      from pgqueue.lane_fronts(q.name, p_kinds -> q.name) f
    ) lanes
    cross join lateral (
      select least(
        lanes.due,
        pgqueue.first_gated(q.name, 'timer'),
        pgqueue.first_gated(q.name, 'suspect', p_kinds -> q.name),
        (select now() from pgqueue.order_hint h where h.queue = q.name limit 1),
        (select now() from pgqueue.job_hint h where h.queue = q.name limit 1)
      ) as due
      -- `offset 0` keeps the planner from repeating these look-ups for each use of next.due.
      offset 0
    ) next
    where next.due is not null
  );
end $$;

-- For each priority of a queue: a row with its first waiting ungrouped job, due or not, and a row with
-- no job if any group has work. Each loop steps from one priority to the next with one index look-up.
-- It uses no cursor and so reads past every dead index entry: callers that repeat it keep to a time
-- budget.
create or replace function pgqueue.lane_fronts(p_queue text, p_kinds jsonb default null)
returns table (priority integer, run_at timestamptz, id bigint)
language plpgsql stable as $$
declare
  c_hash constant bigint := pgqueue.hash_of(p_queue);
begin
  priority := -32769;
  loop
    select j.priority, j.run_at, j.id into priority, run_at, id
    from pgqueue.job j
    where j.queue_hash = c_hash and j.queue = p_queue and j.group_key = ''
      and j.priority > lane_fronts.priority and j.gate is null and j.process_id is null
      and pgqueue.has_kind(p_kinds, j.kind)
    order by j.priority, j.run_at, j.id
    limit 1;
    exit when not found;
    return next;
  end loop;

  priority := -32769;
  loop
    select j.priority into priority
    from pgqueue.job j
    where j.queue_hash = c_hash and j.queue = p_queue and j.group_key > ''
      and j.priority > lane_fronts.priority and j.gate is null and j.process_id is null
    order by j.priority
    limit 1;
    exit when not found;
    return next;
  end loop;
end $$;

-- When the first waiting job behind a gate is due.
create or replace function pgqueue.first_gated(p_queue text, p_gate text, p_kinds jsonb default null)
returns timestamptz
language plpgsql stable as $$
begin
  return (
    select run_at from pgqueue.job
    where queue = p_queue and gate = p_gate and process_id is null and pgqueue.has_kind(p_kinds, kind)
    order by run_at
    limit 1
  );
end $$;
