-- Public: completes a job that was read, together with whatever else the transaction does.
create or replace function pgqueue.complete_job(receipt uuid, result json default null) returns void
language plpgsql :index_plans as $$
declare
  v_spent record;
  v_cancelling boolean;
begin
  -- This is spend_receipts for one, which leaves the job's lock to the statement that ends it.
  delete from pgqueue.receipt r where id = complete_job.receipt and expires_at > clock_timestamp()
  returning job_id, process_id, ticket, case when makes_room then array[queue] end as queues_to_wake,
    job_id <> last_job_id
      and (select j.process_id = r.process_id and j.ticket = r.ticket from pgqueue.job j where j.id = r.last_job_id) as is_read_open
  into v_spent;
  if not found then
    perform pgqueue.refuse_receipt(null);
  elsif result is not null then
    result := pgqueue.checked_json(result, 'The result', 'INVALID_RESULT');
  end if;

  if v_spent.queues_to_wake is null and pgqueue.end_plain_job(v_spent.job_id, v_spent.process_id, v_spent.ticket, result) then
    if v_spent.is_read_open then
      return;
    end if;
  else
    select cancelling into v_cancelling from pgqueue.job
    where id = v_spent.job_id and process_id = v_spent.process_id and ticket = v_spent.ticket
    for update;
    if not found or v_cancelling then
      perform pgqueue.refuse_receipt(case when v_cancelling then v_spent.job_id end);
    end if;
    perform pgqueue.end_jobs(
      array[v_spent.job_id], 'completed', p_results => jsonb_strip_nulls(jsonb_build_object(v_spent.job_id, result::text))
    );
  end if;
  perform pgqueue.close_reads(array[v_spent.process_id], array[v_spent.ticket], v_spent.queues_to_wake);
end $$;

-- For jsonb and literals, as in enqueue.sql.
create or replace function pgqueue.complete_job(receipt uuid, result jsonb) returns void
language sql as $$ select pgqueue.complete_job(receipt, result::json) $$;

create or replace function pgqueue.complete_job(receipt uuid, result text) returns void
language sql as $$ select pgqueue.complete_job(receipt, result::json) $$;

-- Public: completes all of these jobs, or none. A null list is empty, as array_agg gives it for no rows.
create or replace function pgqueue.complete_jobs(receipts uuid[]) returns void
language plpgsql :index_plans as $$
declare
  v_spent record := pgqueue.spend_receipts(receipts, false);
begin
  perform pgqueue.end_jobs(v_spent.job_ids, 'completed');
  perform pgqueue.close_reads(v_spent.processes, v_spent.tickets, v_spent.queues_to_wake);
end $$;

-- Public: fails the attempt at a job that was read. Without `retry_in` the wait is that of the
-- job's backoff, or else of the default; see backoff.ts.
create or replace function pgqueue.fail_job(
  receipt uuid, error text, retry_in interval default null, permanent boolean default false
) returns void
language plpgsql :index_plans as $$
declare
  v_spent record := pgqueue.spend_receipts(array[receipt], true);
  v_delay_ms bigint;
begin
  if retry_in is not null then
    v_delay_ms := pgqueue.checked_interval(retry_in, 'fail_job.retry_in', 0);
  else
    select case given.type
      when 'fixed' then least(delay_ms, max_ms)
      when 'linear' then least(delay_ms * attempt, max_ms)
      else least(delay_ms * 2 ^ least(attempt - 1, 60), max_ms / (1 + :backoff_jitter)) * (1 + random() * :backoff_jitter)
    end
    into v_delay_ms
    from pgqueue.job, jsonb_to_record(coalesce(backoff, '{}')) given (type text, delay float8, max float8),
      coalesce(given.delay, :default_backoff_ms) delay_ms,
      coalesce(given.max, greatest(delay_ms, :default_max_backoff_ms)) max_ms
    where id = v_spent.job_ids[1];
  end if;

  -- This wakes the queue.
  perform pgqueue.return_jobs(v_spent.processes[1], v_spent.tickets, jsonb_build_object(v_spent.job_ids[1], jsonb_build_object(
    'delayMs', v_delay_ms,
    'permanent', permanent is true,
    'error', jsonb_build_object(
      'name', 'Error',
      'message', left(coalesce(error, 'Its reader gave no reason.'), :longest_error_message)
        || case when length(error) > :longest_error_message then '...' else '' end
    )
  )));
  perform pgqueue.close_reads(v_spent.processes, v_spent.tickets, null);
end $$;

-- Public: lets a receipt last for `visibility` from now, and returns its new end.
create or replace function pgqueue.extend_job(receipt uuid, visibility interval default '30 s')
returns timestamptz
language plpgsql :index_plans as $$
declare
  v_visible_ms bigint := pgqueue.checked_interval(visibility, 'extend_job.visibility', 1);
  v_extended record;
begin
  update pgqueue.receipt r set expires_at = clock_timestamp() + v_visible_ms * interval '1 ms'
  from pgqueue.job j
  where r.id = extend_job.receipt and r.expires_at > clock_timestamp()
    and j.id = r.job_id and j.process_id = r.process_id and j.ticket = r.ticket
  returning r.expires_at, case when j.cancelling then j.id end as cancelled_id into v_extended;

  if not found or v_extended.cancelled_id is not null then
    perform pgqueue.refuse_receipt(v_extended.cancelled_id);
  end if;
  return v_extended.expires_at;
end $$;

-- Deletes receipts, locks their jobs, and gives what the receipts said, in parallel arrays. An error,
-- rather than a value that can be overlooked, refuses one that is not good: work in the same
-- transaction must not commit.
create or replace function pgqueue.spend_receipts(
  p_receipts uuid[], p_even_if_cancelled boolean,
  out job_ids bigint[], out processes integer[], out tickets bigint[], out queues_to_wake text[]
)
language plpgsql as $$
declare
  v_cancelled_id bigint;
begin
  with spent as (
    delete from pgqueue.receipt where id = any (p_receipts) returning *
  )
  select
    array_agg(r.job_id), array_agg(r.process_id), array_agg(r.ticket),
    array_agg(r.queue) filter (where r.makes_room), min(r.job_id) filter (where j.cancelling)
  into job_ids, processes, tickets, queues_to_wake, v_cancelled_id
  -- Jobs are locked in the order of their ids, as everywhere.
  from (select * from spent order by job_id) r
  cross join lateral (
    select cancelling from pgqueue.job
    where id = r.job_id and process_id = r.process_id and ticket = r.ticket
    for update
  ) j
  where r.expires_at > clock_timestamp();

  if coalesce(cardinality(job_ids), 0) < cardinality(p_receipts) then
    perform pgqueue.refuse_receipt(null);
  elsif v_cancelled_id is not null and not p_even_if_cancelled then
    perform pgqueue.refuse_receipt(v_cancelled_id);
  end if;
end $$;

-- Raises the error for a receipt that is lost, or for one whose job `p_cancelled_id` was cancelled.
create or replace function pgqueue.refuse_receipt(p_cancelled_id bigint) returns void
language plpgsql as $$
begin
  if p_cancelled_id is null then
    raise object_not_in_prerequisite_state using detail = 'JOB_LOST', message =
      'The receipt is unknown, used or expired, and its job may be running elsewhere. '
      'Call extend_job before the visibility timeout ends.';
  end if;
  raise object_not_in_prerequisite_state using detail = 'JOB_CANCELLED', message = format(
    'Job %s was cancelled. Stop working on it, then call fail_job.', p_cancelled_id
  );
end $$;

-- Fails the attempts whose visibility timeout has ended. Each job keeps its `run_at`, so it is due at
-- once. It does not count as a crash: a slow reader is no sign that the job kills processes.
create or replace function pgqueue.expire_receipts(p_queue text) returns void
language plpgsql as $$
declare
  c_timeout constant jsonb := '{"error": {
    "name": "PgQueueError", "code": "JOB_TIMEOUT",
    "message": "Its reader neither completed nor failed this job within the visibility timeout."
  }}';
  v_now timestamptz := clock_timestamp();
  v_reads record;
  v_left bigint[];
begin
  for v_reads in
    select process_id, array_agg(distinct ticket) as tickets, array_agg(id) as ids, array_agg(job_id) as job_ids
    from (
      select * from pgqueue.receipt where queue = p_queue and expires_at <= v_now
      order by expires_at
      limit 1000
      for update skip locked
    ) r
    where (select true from pgqueue.job where id = r.job_id for update skip locked)
    group by process_id
  loop
    -- This wakes the queue.
    v_left := pgqueue.try_move(v_reads.job_ids, 'return', v_reads.process_id, v_reads.tickets, c_timeout);
    delete from pgqueue.receipt where id = any (v_reads.ids) and (job_id = any (v_left)) is not true;
    perform pgqueue.close_reads(array[v_reads.process_id], v_reads.tickets, null);
  end loop;
end $$;

-- Deletes those of readers' claims that have no running job left, and wakes the queues in which the
-- jobs that stopped have made room.
--
-- Nothing writes to a claim before that, so transactions that finish jobs of one read never wait for
-- each other. If its last jobs are finished side by side, each sees another still running, and
-- maintenance deletes the claim.
create or replace function pgqueue.close_reads(p_processes integer[], p_tickets bigint[], p_queues_to_wake text[])
returns void
language plpgsql as $$
begin
  delete from pgqueue.claim c
  where c.process_id = any (p_processes) and c.ticket = any (p_tickets)
    -- A plan for an empty table leaves `any` out of the index scan, which then passes every earlier claim.
    and c.ticket >= (select min(ticket) from unnest(p_tickets) ticket)
    -- Jobs are mostly finished in order, so the last one is the likeliest to be running.
    and (
      select j.id from pgqueue.job j
      where j.id = any (c.job_ids) and j.process_id = c.process_id and j.ticket = c.ticket
      order by j.id desc
      limit 1
    ) is null;

  if p_queues_to_wake is not null then
    perform pgqueue.wake(queue, clock_timestamp()) from (select distinct unnest(p_queues_to_wake)) woken (queue);
  end if;
end $$;
