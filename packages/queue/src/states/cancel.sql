-- Cancels locked jobs, and returns how many of them were waiting, running or dead.
create or replace function pgqueue.cancel_jobs(p_ids bigint[]) returns integer
language plpgsql as $$
declare
  v_now timestamptz := clock_timestamp();
  v_waiting bigint[] := array(select id from pgqueue.job where id = any (p_ids) and process_id is null);
  v_running bigint[];
  v_dead record;
begin
  -- A running job keeps its slot and ordering key until its handler ends; end_jobs then sees the mark.
  with marked as (
    update pgqueue.job set cancelling = true, former_key = coalesce(dedupe_key, former_key), dedupe_key = null
    where id = any (p_ids) and process_id is not null and cancelling is not true and completion is null
    returning id
  )
  select coalesce(array_agg(id), '{}') into v_running from marked;
  perform pgqueue.notify_ids('pgqueue:cancel', v_running);
  perform pgqueue.announce(v_running);

  perform pgqueue.end_jobs(v_waiting, 'cancelled');

  with given_up as (
    update pgqueue.ended_job set
      state = 'cancelled',
      ended_at = v_now,
      expires_at = v_now + interval '1 ms'
        * coalesce(pgqueue.undo_keep_ms(compensates_id, 'cancelled'), keep_ms, pgqueue.declared_keep_ms(queue))
    where id = any (p_ids) and state = 'dead'
    returning id, queue, expires_at, :hook_columns
  ), listed as (
    insert into pgqueue.archive_batch (queue, expires_at, size, job_ids)
    select queue, expires_at, count(*), array_agg(id) from given_up
    group by expires_at, queue
  )
  select count(*) as total, jsonb_strip_nulls(jsonb_agg(jsonb_build_object(
    'id', id, 'state', 'cancelled', 'was_dead', true, 'kept_ms', (1000 * extract(epoch from expires_at - v_now))::bigint,
    :hook_members
  ))) as for_hooks
  into v_dead
  from given_up;
  perform pgqueue.after_end(v_dead.for_hooks);

  return cardinality(v_running) + cardinality(v_waiting) + v_dead.total;
end $$;

-- Cancels live jobs without waiting for their rows, which could deadlock with a batch of outcomes. One that
-- is locked counts as cancelled from its hint on; see is_cancelled.
create or replace function pgqueue.cancel_or_hint(p_ids bigint[]) returns void
language plpgsql strict as $$
declare
  v_jobs record := pgqueue.lock_or_hint(p_ids, 'cancel');
begin
  if v_jobs.locked <> '{}' then
    perform pgqueue.cancel_jobs(v_jobs.locked);
  end if;
  perform pgqueue.notify_ids('pgqueue:cancel', v_jobs.hinted);
end $$;
