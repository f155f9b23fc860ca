-- Offers one slot for each of `p_tokens`, under the tickets from `p_ticket` on. It first withdraws the offers
-- from `p_withdrawn` on that the process no longer knows of. Returns how many it made: none unless the
-- queue is plain. The other parameters are those of claim_jobs_for and release_unheard_claims.
create or replace function pgqueue.offer_slots(
  p_process integer, p_last_ticket bigint, p_open_tickets bigint[], p_withdrawn bigint,
  p_queue text, p_ticket bigint, p_tokens text[], p_sender text, p_channel text,
  p_max_attempts integer, p_keep_ms bigint, p_version integer, p_kinds jsonb, p_by_kind jsonb
) returns integer
language plpgsql :pinned_plans as $$
declare
  c_now constant timestamptz := clock_timestamp();
  v_made integer;
begin
  -- As in a claim, this keeps a rescue apart.
  perform pg_advisory_xact_lock_shared(hashtext('pgqueue:process'), p_process);
  if p_withdrawn is not null then
    perform pgqueue.release_unheard_claims(p_process, p_last_ticket, p_open_tickets, p_withdrawn);
  end if;
  insert into pgqueue.offer (
    process_id, ticket, queue, offered_at, sender, channel, token, max_attempts, keep_ms, version, kinds, by_kind
  )
  select
    p_process, p_ticket + number - 1, p_queue, c_now, p_sender, p_channel, token, p_max_attempts, p_keep_ms,
    p_version, p_kinds, p_by_kind
  from pgqueue.if_plain(p_queue), unnest(p_tokens) with ordinality given (token, number)
  where exists (select from pgqueue.process where id = p_process and not lost);
  get diagnostics v_made = row_count;
  return v_made;
end $$;

-- Claims a job that this transaction has just enqueued, for a worker that has offered a slot and would claim
-- it next. That spares the worker a round trip and a commit. Returns null if the job must wait as others do.
-- Otherwise the worker is notified, and the result is empty. If it is the sender's own, the result is the text
-- that it would have heard; see HandOver.
create or replace function pgqueue.hand_over_on_enqueue(p_queue text, p_id bigint, p_sender text) returns text
language plpgsql :index_plans as $$
declare
  -- The job must fit in a notification, whose limit is 7,999 bytes.
  c_most_bytes constant integer := 7000;
  c_now constant timestamptz := clock_timestamp();
  c_hash constant bigint := pgqueue.hash_of(p_queue);
  v_offer pgqueue.offer;
  v_job record;
  v_taken record;
  v_text text;
begin
  -- A worker renews its offers every 2 s, so an older one is from a process that has stalled.
  select * into v_offer from pgqueue.offer
  where queue = p_queue and offered_at > c_now - interval '3 s'
    -- The lock is free as soon as the process has died, or has lost the connection on which it listens.
    and not pg_try_advisory_xact_lock_shared(hashtext('pgqueue:session'), process_id)
  order by offered_at
  limit 1
  for update skip locked;
  if not found then
    return null;
  end if;

  select j.ctid as tid, j.payload into v_job
  from pgqueue.job j, pgqueue.if_plain(p_queue)
  where j.id = p_id and j.gate is null and j.group_key = '' and j.run_at <= c_now
    and pgqueue.has_kind(v_offer.kinds, j.kind)
    and j.payload_bytes + coalesce(octet_length(j.meta::text), 0) <= c_most_bytes
    -- A last attempt would be lost with a process that has frozen since its offer.
    and coalesce(j.max_attempts, pgqueue.attempts_for(v_offer.by_kind, j.kind, v_offer.max_attempts)) > 1
    and (
      select priority from pgqueue.job
      where queue_hash = c_hash and queue = p_queue and group_key = '' and gate is null
        and priority < j.priority and process_id is null
      order by priority
      limit 1
    ) is null
    -- The worker had found nothing due when it made its offer. So this may begin a little before that, as a
    -- cursor does, and need not pass every finished job that an old snapshot keeps.
    and (
      select id from pgqueue.job
      where queue_hash = c_hash and queue = p_queue and group_key = '' and gate is null
        and priority = j.priority and run_at > v_offer.offered_at - interval '1 s' and process_id is null
      order by run_at, id
      limit 1
    ) = p_id;
  if not found then
    return null;
  end if;

  delete from pgqueue.offer where process_id = v_offer.process_id and ticket = v_offer.ticket;
  v_taken := pgqueue.take_jobs(
    array[v_job.tid], v_offer.process_id, v_offer.ticket, p_queue, c_now, null, v_offer.max_attempts,
    v_offer.keep_ms, v_offer.version, false, v_offer.by_kind
  );
  v_text := concat(
    v_offer.token, '[', pgqueue.to_micros(c_now), ',', v_taken.jobs,
    case when v_taken.large is not null then ',' || v_job.payload end, ']'
  );
  if v_offer.sender = p_sender then
    return v_text;
  end if;
  perform pg_notify(v_offer.channel, v_text);
  return '';
end $$;
