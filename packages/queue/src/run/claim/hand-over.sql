-- Offers one slot for each of `p_tokens`, under the tickets from `p_ticket` on. It first withdraws the offers
-- from `p_withdrawn` on that the process no longer knows of. Returns how many it made: none unless the
-- queue is plain and offers are safe. The other parameters are those of claim_jobs_for and release_unheard_claims.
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
  where exists (select from pgqueue.process where id = p_process and not lost) and (select pgqueue.are_offers_safe());
  get diagnostics v_made = row_count;
  return v_made;
end $$;

-- Whether jobs may travel in notifications, which any role can send and hear.
create or replace function pgqueue.are_offers_safe() returns boolean
language plpgsql as $$
begin
  -- A listener that is stuck keeps all notifications, and payloads would soon fill their 8 GB.
  return pg_notification_queue_usage() < 0.001
    -- That would show a worker's LISTEN to monitoring roles, which could then hear payloads.
    and current_setting('pg_stat_statements.track', true) is distinct from 'all'
    -- A role that reads an offer can make its worker run any payload, so it must be one that could enqueue it.
    and not exists (
      select from (
        select grantee from pg_class, aclexplode(relacl) where oid = 'pgqueue.offer'::regclass and privilege_type = 'SELECT'
        union all
        select member from pg_auth_members where roleid = 'pg_read_all_data'::regrole
      ) readers (reader)
      where not has_table_privilege(reader, 'pgqueue.job'::regclass, 'insert')
    );
end $$;

-- Claims the one job of an enqueue, for a worker that has offered a slot and would claim it next. That spares
-- the worker a round trip and a commit. The job is either stored, as `p_id`, or has no options and is still only
-- `p_payload`: the short way then stores it as take_jobs would leave it.
--
-- `id` is null if nothing was done. Otherwise the worker is notified, and `message` is empty. If the worker is
-- the sender's own, `message` is what it would have heard; see HandOver.
create or replace function pgqueue.hand_over_on_enqueue(
  p_queue text, p_id bigint, p_payload json, p_sender text, out id bigint, out message text
)
language plpgsql :index_plans as $$
declare
  -- The job must fit in a notification, whose limit is 7,999 bytes.
  c_most_bytes constant integer := 7000;
  c_now constant timestamptz := clock_timestamp();
  c_hash constant bigint := pgqueue.hash_of(p_queue);
  v_offer pgqueue.offer;
  v_job pgqueue.job;
  v_taken record;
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
    return;
  end if;

  if p_id is null then
    v_job.priority := 0;
    v_job.payload := p_payload;
  else
    select * into v_job from pgqueue.job j where j.id = p_id and gate is null and run_at <= c_now;
  end if;
  if (
    pgqueue.has_kind(v_offer.kinds, v_job.kind)
    and octet_length(v_job.payload::text) + octet_length(concat(v_job.meta, to_json(v_job.kind))) <= c_most_bytes
    -- A busy worker hears late, and cannot tell by how much.
    and v_job.deadline is null
    -- A last attempt would be lost with a process that has frozen since its offer.
    and coalesce(v_job.max_attempts, pgqueue.attempts_for(v_offer.by_kind, v_job.kind, v_offer.max_attempts)) > 1
  ) is not true then
    return;
  end if;

  delete from pgqueue.offer using pgqueue.if_plain(p_queue)
  where process_id = v_offer.process_id and ticket = v_offer.ticket
    and (
      select priority from pgqueue.job
      where queue_hash = c_hash and queue = p_queue and group_key = '' and gate is null
        and priority < v_job.priority and process_id is null
      order by priority
      limit 1
    ) is null
    -- The worker had found nothing due when it made its offer. So this may begin a little before that, as a
    -- cursor does, and need not pass every finished job that an old snapshot keeps.
    and (
      select j.id from pgqueue.job j
      where queue_hash = c_hash and queue = p_queue and group_key = '' and gate is null
        and priority = v_job.priority and run_at > v_offer.offered_at - interval '1 s' and run_at <= c_now
        and process_id is null
      order by run_at, j.id
      limit 1
    ) is not distinct from p_id;
  if not found then
    return;
  end if;

  id := coalesce(p_id, nextval('pgqueue.job_id'));
  if p_id is null then
    insert into pgqueue.job (
      id, queue, queue_hash, run_at, created_at, payload, payload_bytes,
      process_id, ticket, started_at, attempt, handler_max_attempts, handler_keep_ms, version
    ) values (
      id, p_queue, c_hash, c_now, c_now, v_job.payload, octet_length(v_job.payload::text),
      v_offer.process_id, v_offer.ticket, c_now, 1, v_offer.max_attempts, v_offer.keep_ms, nullif(v_offer.version, 1)
    );
    insert into pgqueue.claim (process_id, ticket, queue, job_ids, unrecorded)
    values (v_offer.process_id, v_offer.ticket, p_queue, array[id], 1);
    message := concat(
      '[', pgqueue.id_json(id), ',1,0,0,', v_job.payload, ',"",null,{"version":' || nullif(v_offer.version, 1) || '}', ']'
    );
  else
    v_taken := pgqueue.take_jobs(
      array(select ctid from pgqueue.job j where j.id = p_id), v_offer.process_id, v_offer.ticket, p_queue, c_now,
      null, v_offer.max_attempts, v_offer.keep_ms, v_offer.version, false, v_offer.by_kind
    );
    message := concat(v_taken.jobs, case when v_taken.large is not null then ',' || v_job.payload end);
  end if;

  message := concat(v_offer.token, '[', pgqueue.to_micros(c_now), ',', message, ']');
  if v_offer.sender <> p_sender then
    perform pg_notify(v_offer.channel, message);
    message := '';
  end if;
end $$;
