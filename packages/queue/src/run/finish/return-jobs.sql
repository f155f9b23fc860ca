-- Takes running jobs from their owner without completing them. `p_returns` maps each id to:
--   {}                            handed back unstarted: it keeps its run_at and its attempt
--   {delayMs}                     snoozed: it keeps its attempt
--   {parked: true, delayMs?}      the same, but a message or its children can make it due earlier
--   {delayMs, error, permanent?}  failed
--   {error, crashed: true}        its process died
-- Those with no attempt left, and those cancelled or replaced meanwhile, end. So do those that completeWith
-- has marked, whose process may never have heard of the commit. Returns how many were still owned.
create or replace function pgqueue.return_jobs(p_process integer, p_tickets bigint[], p_returns jsonb)
returns integer
language plpgsql as $$
declare
  v_now timestamptz := clock_timestamp();
  v_ids bigint[];
  v_unstarted bigint[];
  v_parked bigint[];
  v_queue record;
  v_over bigint[] := '{}';
  v_total integer := 0;
begin
  select array_agg(key::bigint), array_agg(key::bigint) filter (where value = '{}')
  into v_ids, v_unstarted
  from jsonb_each(p_returns);
  if v_unstarted is not null then
    perform pgqueue.refund_starts(p_process, p_tickets, v_unstarted);
  end if;

  for v_queue in
    with returned as (
      update pgqueue.job j set
        process_id = null,
        ticket = null,
        -- False rather than null, so that `returning` can tell that it was counted.
        counted = case when j.counted then false end,
        (attempt, run_at, crashes, parked, errors, gate) = (
          select
            next.attempt, next.run_at, next.crashes, r.parked,
            case when r.error is null then j.errors else
              pgqueue.add_error(j.errors, r.error || jsonb_build_object('attempt', j.attempt, 'at', v_now))
            end,
            case
              when next.crashes >= 2 then 'suspect'
              when next.crashes = 1
                and next.attempt + 1 >= coalesce(j.max_attempts, j.handler_max_attempts) then 'suspect'
              when next.run_at = 'infinity' then 'wait'
              else pgqueue.gate_for(j.group_key, next.run_at, v_now)
            end
          from jsonb_to_record(p_returns -> j.id::text) r ("delayMs" bigint, error jsonb, crashed boolean, parked boolean)
          cross join lateral (
            select
              j.attempt - (r.error is null)::integer as attempt,
              coalesce(
                v_now + r."delayMs" * interval '1 ms',
                case when r.parked then 'infinity'::timestamptz end,
                -- A suspect that crashes again is the likely cause, so the others go first.
                case when r.crashed and j.gate = 'suspect' then v_now end,
                j.run_at
              ) as run_at,
              case
                when r.crashed then coalesce(j.crashes, 0) + 1
                when r."delayMs" is null and r.parked is null then j.crashes
              end as crashes
          ) next
        )
      where j.id = any (v_ids) and j.process_id = p_process and j.ticket = any (p_tickets)
        and j.completion is null
      returning j.id, j.queue, j.run_at, j.watched, j.parked, j.group_key, j.counted, j.cancelling or (
        j.follower_id is not null and j.compensates_id is null
      ) or (
        p_returns -> j.id::text ? 'error' and (
          p_returns -> j.id::text @> '{"permanent": true}'
          or j.attempt >= coalesce(j.max_attempts, j.handler_max_attempts)
        )
      ) as is_over
    )
    select
      queue, count(*) as total, min(run_at) as wake_from,
      array_agg(id) filter (where is_over) as over_ids,
      array_agg(id) filter (where parked and is_over is not true) as parked_ids,
      array_agg(id) filter (where group_key <> '') as grouped_ids,
      array_agg(queue) filter (where not counted) as counted_queues,
      array_agg(group_key) filter (where not counted) as counted_groups,
      array_agg(id) filter (where watched) as watched_ids
    from returned
    group by queue
  loop
    v_total := v_total + v_queue.total;
    v_over := v_over || v_queue.over_ids;
    v_parked := v_parked || v_queue.parked_ids;
    perform pgqueue.wake(v_queue.queue, v_queue.wake_from), pgqueue.announce(v_queue.watched_ids),
      pgqueue.hint_lanes(v_queue.grouped_ids), pgqueue.note_stopped(v_queue.counted_queues, v_queue.counted_groups);
  end loop;

  -- What they wait for may have come while they ran.
  if v_parked is not null then
    perform pgqueue.end_waits(v_parked);
  end if;
  if v_total < cardinality(v_ids) then
    v_total := v_total + pgqueue.end_jobs(v_ids, 'completed', p_process, p_tickets);
  end if;
  if cardinality(v_over) > 0 then
    perform pgqueue.end_jobs(v_over, 'dead');
  end if;
  return v_total;
end $$;
