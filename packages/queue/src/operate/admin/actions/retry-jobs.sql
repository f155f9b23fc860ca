-- Makes locked jobs due now: scheduled ones where they are, dead and cancelled ones afresh, with
-- their ids, errors and steps. `refused` maps an id to the reason why it stays as it is.
create or replace function pgqueue.retry_jobs(p_ids bigint[], out changed integer, out refused jsonb)
language plpgsql as $$
declare
  v_now timestamptz := clock_timestamp();
  v_hastened bigint[];
  v_watched bigint[];
  v_revived bigint[];
  v_unparked integer := pgqueue.hasten_steps(p_ids);
begin
  with hastened as (
    update pgqueue.job j set run_at = v_now, gate = nullif(gate, 'timer')
    where id = any (p_ids) and pgqueue.state_of(j) = 'scheduled'
    returning id, watched
  )
  select count(*), array_agg(id), array_agg(id) filter (where watched) into changed, v_hastened, v_watched from hastened;
  perform pgqueue.announce(v_watched), pgqueue.hint_lanes(v_hastened);

  with revived as (
    insert into pgqueue.job (
      id, queue, group_key, priority, run_at, created_at, payload, payload_bytes, max_attempts,
      keep_ms, meta, dedupe_key, ordering_key, flow_id, errors, has_steps, tags, hold_ms, gate, queue_hash,
      version, parent_id, parent_step, compensates_id
    )
    select
      id, queue, group_key, priority, v_now, created_at, payload, octet_length(payload::text), max_attempts,
      keep_ms, meta,
      -- Only a unique key comes back. A debounce must not replace the payload that someone asked to run.
      -- A compensating job's key stays as it is, since the next job with that unique key finds it by that.
      case when compensates_id is null then substring(dedupe_key from '^(?:c[0-9]+)?(u.*)$') else dedupe_key end,
      ordering_key, flow_id, errors, has_steps, tags, hold_ms, 'flow', pgqueue.hash_of(queue),
      coalesce(version, case when started_at is not null then 1 end), parent_id, parent_step, compensates_id
    from pgqueue.ended_job
    where id = any (p_ids) and (state = 'dead' or (state = 'cancelled' and flow_id is null))
      and must_compensate is not true
    order by id
    on conflict (queue, group_key, dedupe_key) where dedupe_key is not null do nothing
    returning id
  )
  select coalesce(array_agg(id), '{}') into v_revived from revived;
  perform pgqueue.hold_keys(v_revived), pgqueue.remove_ended(v_revived), pgqueue.renew_failed_steps(v_revived);
  perform pgqueue.unblock_jobs(pgqueue.follow_predecessors(v_revived));
  changed := changed + v_unparked + cardinality(v_revived);

  select jsonb_object_agg(id, reason) into refused
  from (
    select id, case when cancelling then 'stopping' else 'completed' end
    -- `is not distinct from` cannot use job_cancelling, so the jobs are found by their ids.
    from pgqueue.job where id = any (p_ids) and (cancelling is not distinct from true or completion is not null)
    union all
    select id, case
      when state = 'completed' then 'completed'
      when must_compensate then 'compensated'
      when state = 'cancelled' and flow_id is not null then 'flow'
      else 'unique'
    end
    from pgqueue.ended_job where id = any (p_ids)
  ) left_over (id, reason);
end $$;
