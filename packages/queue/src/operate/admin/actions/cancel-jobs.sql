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
    update pgqueue.job set cancelling = true, dedupe_key = pgqueue.released_key(id, dedupe_key)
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
      expires_at = v_now + coalesce(keep_ms, pgqueue.declared_keep_ms(queue)) * interval '1 ms'
    where id = any (p_ids) and state = 'dead'
    returning id, queue, flow_id, has_steps, expires_at
  ), listed as (
    insert into pgqueue.archive_batch (queue, expires_at, size, job_ids)
    select queue, expires_at, count(*), array_agg(id) from given_up
    group by expires_at, queue
  )
  select
    count(*) as total,
    array_agg(id) filter (where has_steps) as workflow_ids,
    array_agg(id) filter (where flow_id is not null) as flow_ids,
    (1000 * extract(epoch from max(expires_at) - v_now))::bigint as keep_ms
  into v_dead
  from given_up;
  perform pgqueue.cancel_children(v_dead.workflow_ids);
  if v_dead.flow_ids is not null then
    perform pgqueue.settle_nodes(v_dead.flow_ids, 'cancelled', v_dead.keep_ms, null);
  end if;

  return cardinality(v_running) + cardinality(v_waiting) + v_dead.total;
end $$;
