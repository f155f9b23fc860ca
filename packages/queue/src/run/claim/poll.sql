-- Finds the jobs that a lost wake-up or a cursor has missed, in one statement for all of a process's
-- queues. For each queue with waiting jobs it gives [queue, milliseconds until work, {priority:
-- cursor}], where each cursor is just before the front of an ungrouped lane. It also hands back the
-- jobs of the process's unheard claims, which are those whose replies never arrived.
create or replace function pgqueue.poll(
  p_queues jsonb, p_process integer, p_last_ticket bigint, p_open_tickets bigint[]
) returns json
language plpgsql :pinned_plans as $$
begin
  perform pgqueue.release_unheard_claims(p_process, p_last_ticket, p_open_tickets);

  return (
    select coalesce(json_agg(json_build_array(q.name, pgqueue.ms_until(next.due), lanes.fronts)), '[]')
    from jsonb_array_elements_text(p_queues) q (name)
    cross join lateral (
      select
        min(coalesce(f.run_at, now())) as due,
        json_object_agg(f.priority, json_build_array(pgqueue.to_micros(f.run_at), (f.id - 1)::text))
          filter (where f.id is not null) as fronts
      from pgqueue.lane_fronts(q.name) f
    ) lanes
    cross join lateral (
      select least(
        lanes.due,
        pgqueue.first_gated(q.name, 'timer'),
        pgqueue.first_gated(q.name, 'suspect'),
        (select now() from pgqueue.order_hint h where h.queue = q.name limit 1)
      ) as due
      -- `offset 0` keeps the planner from repeating these look-ups for each use of next.due.
      offset 0
    ) next
    where next.due is not null
  );
end $$;
