-- Starts a lease. `p_declarations` is [{kind, name, definition}, ...]. Returns the process's id.
create or replace function pgqueue.register_process(
  p_lease_ms bigint, p_short_lease_ms bigint, p_details jsonb, p_declarations jsonb
) returns integer
language plpgsql set lock_timeout = '5s' as $$
declare
  v_id integer;
  v_declaration_ids integer[] := pgqueue.store_declarations(p_declarations);
begin
  -- After a failover, a sequence could give the id of a process that is still running to a new one.
  loop
    insert into pgqueue.process (id, lease_ms, short_lease_ms, details, declaration_ids)
    overriding system value
    values (
      1 + (hashtext(gen_random_uuid()::text) & 1073741823), p_lease_ms, p_short_lease_ms, p_details,
      v_declaration_ids
    )
    on conflict do nothing
    returning id into v_id;
    exit when found;
  end loop;

  perform pgqueue.apply_declarations();
  return v_id;
end $$;

-- Replaces what a process declares for the handlers of these queues.
create or replace function pgqueue.redeclare_queues(p_process integer, p_queues text[], p_declarations jsonb) returns void
-- The process's renewals wait for its row meanwhile. It comes first, as in a rescue.
language plpgsql set lock_timeout = '500ms' as $$
declare
  v_ids integer[];
begin
  perform from pgqueue.process where id = p_process for no key update;
  v_ids := pgqueue.store_declarations(p_declarations);
  update pgqueue.process set declaration_ids = v_ids || array(
    select unnest(declaration_ids) except select id from pgqueue.declaration where kind = 'handler' and name = any (p_queues)
  )
  where id = p_process;
  perform pgqueue.apply_declarations(p_queues);
end $$;

-- Takes the lock on declarations, and gives these their ids.
create or replace function pgqueue.store_declarations(p_declarations jsonb) returns integer[]
language plpgsql as $$
declare
  v_declared record;
  v_id integer;
  v_declaration_ids integer[] := '{}';
begin
  perform pg_advisory_xact_lock(hashtext('pgqueue:declarations'), 0);
  for v_declared in
    select * from jsonb_to_recordset(p_declarations) d (kind text, name text, definition jsonb)
  loop
    select id into v_id from pgqueue.declaration
    where kind = v_declared.kind and name = v_declared.name and definition = v_declared.definition;
    if not found and v_declared.definition ? 'payloadDigest' then
      -- The same payload, encoded anew. The row takes the new text, since the codec's old key may be retired.
      update pgqueue.declaration set definition = v_declared.definition
      where kind = v_declared.kind and name = v_declared.name
        and definition - 'payloadJson' = v_declared.definition - 'payloadJson'
      returning id into v_id;
    end if;
    if not found then
      insert into pgqueue.declaration (kind, name, definition)
      values (v_declared.kind, v_declared.name, v_declared.definition)
      returning id into v_id;
    end if;
    v_declaration_ids := v_declaration_ids || v_id;
  end loop;
  return v_declaration_ids;
end $$;

-- Puts what live processes declare into force. Runs whenever a process comes or goes, or changes the
-- handlers of `p_queues`. A queue whose last handler has gone keeps its rules, for those who read it through
-- SQL. But workers that are made in code may have new names without end, so theirs are removed.
create or replace function pgqueue.apply_declarations(p_queues text[] default null) returns void
language plpgsql as $$
declare
  v_queue text;
  v_limits jsonb;
  v_left text[];
begin
  perform pg_advisory_xact_lock(hashtext('pgqueue:declarations'), 0);
  for v_queue, v_limits in
    insert into pgqueue.policy as p (queue, group_key, declared)
    select name, '', definition from pgqueue.live_declaration
    where kind = 'handler' and (p_queues is null or name = any (p_queues))
    on conflict (queue, group_key) do update set declared = excluded.declared
      where p.declared <> excluded.declared
    returning queue, declared -> 'limits'
  loop
    perform pgqueue.share_windows(v_queue, v_limits), pgqueue.wake(v_queue, clock_timestamp());
  end loop;

  with deleted as (
    delete from pgqueue.declaration
    where (p_queues is null or name = any (p_queues)) and definition ? 'isTransient'
      and id not in (select unnest(declaration_ids) from pgqueue.process)
    returning name
  )
  select array_agg(name) into v_left from deleted;
  if v_left is not null then
    v_left := array(select unnest(v_left) except select name from pgqueue.live_declaration where kind = 'handler');
    update pgqueue.policy set declared = '{}' where queue = any (v_left) and group_key = '' and declared ? 'isTransient';
    delete from pgqueue.policy
    where queue = any (v_left) and group_key = '' and declared = '{}' and overrides = '{}' and paused_until is null;
    perform pgqueue.forget_queues(v_left);
  end if;
  perform :on_declare();
end $$;

-- Renews a lease. `p_lock` is 'take' or 'held' on the process's own session, and null elsewhere.
-- The session begins to listen on `p_channel`, which as a parameter shows in no statistics.
-- Returns null if the lease is lost, otherwise {locked, steady, cancelled: ids, othersExpired, peers,
-- ranks}. A process's rank in a queue is the number of older ones that hear wake-ups and have
-- offered to work it; see Standby.
create or replace function pgqueue.renew_lease(
  p_process integer, p_lock text, p_steady_ms bigint, p_listener text, p_offered_queues text[] default null,
  p_channel text default null
) returns json
language plpgsql :pinned_plans as $$
declare
  v_locked boolean := p_lock is not distinct from 'held';
  -- What has made this process look silent, such as a paused host or a jump of the database's
  -- clock, may have done the same to the others.
  v_steady boolean := (
    select clock_timestamp() - renewed_at < lease_ms * interval '1 ms'
    from pgqueue.process where id = p_process
  );
  v_declaration_ids integer[];
  v_started_at timestamptz;
begin
  if p_lock = 'take' then
    -- Its row comes first, as in a rescue.
    perform from pgqueue.process where id = p_process for no key update;
    -- The lock would bring its offers back into force, and a crash may have restored one that was taken.
    delete from pgqueue.offer where process_id = p_process;
    -- This fails while the server has not yet noticed that the previous session is gone.
    v_locked := pg_try_advisory_lock(hashtext('pgqueue:session'), p_process);
  end if;
  if p_channel is not null then
    execute format('listen %I', p_channel);
  end if;
  update pgqueue.process set
    renewed_at = clock_timestamp(),
    lock_server = case when v_locked then pg_postmaster_start_time() end,
    listener = p_listener,
    -- A long list is stored apart, and is written again only if it is given a new value.
    offered_queues = case when offered_queues = p_offered_queues then offered_queues else p_offered_queues end
  where id = p_process and not lost
  returning declaration_ids, started_at into v_declaration_ids, v_started_at;
  if not found then
    return null;
  end if;

  return json_build_object(
    'locked', v_locked,
    'steady', v_steady,
    'cancelled', array(
      select id::text from pgqueue.job where cancelling and process_id = p_process
      union all
      select id::text from pgqueue.job
      where id = any (array(select job_id from pgqueue.job_hint where move = 'cancel')) and process_id = p_process
    ),
    'othersExpired', v_steady and exists (
      select from pgqueue.process p where p.id <> p_process and pgqueue.is_expired(p, p_steady_ms)
    ),
    'peers', (
      select count(*) from pgqueue.process p
      where p.id <> p_process and p.declaration_ids && v_declaration_ids
    ),
    'ranks', (
      select json_agg(json_build_array(queue, rank))
      from (
        select queue, sum(processes) as rank
        from (
          -- Most processes offer the same list, so each list is taken apart once.
          select p.offered_queues, count(*) as processes from pgqueue.process p
          where (p.started_at, p.id) < (v_started_at, p_process)
            and p.declaration_ids && v_declaration_ids and p.listener = 'listening' and not p.lost
            -- It has not missed a renewal.
            and p.renewed_at > clock_timestamp() - p.short_lease_ms / 2 * interval '1 ms'
          group by p.offered_queues
        ) older, unnest(older.offered_queues) queue
        group by queue
      ) ranked
    )
  );
end $$;

-- Whether a process has gone too long without renewing its lease. Its silence counts only for the
-- `p_steady_ms` during which the asking process has itself been in touch with the database, so that
-- after an outage everyone has time to renew. The short lease applies if the process has also lost its
-- session lock, unless a restart or a failover of the server explains that.
create or replace function pgqueue.is_expired(p_process pgqueue.process, p_steady_ms bigint)
returns boolean
language plpgsql as $$
declare
  v_silent_ms float8 := least(
    p_steady_ms, 1000 * date_part('epoch', clock_timestamp() - p_process.renewed_at)
  );
begin
  if p_process.lost or v_silent_ms > p_process.lease_ms then
    return true;
  end if;
  if v_silent_ms > p_process.short_lease_ms and p_process.lock_server = pg_postmaster_start_time() then
    return pg_try_advisory_xact_lock_shared(hashtext('pgqueue:session'), p_process.id);
  end if;
  return false;
end $$;

-- Whether a process counts as alive to whoever looks. Only another process marks one as lost, so
-- the last one to die is never marked.
create or replace function pgqueue.holds_lease(p_process pgqueue.process) returns boolean
language sql stable as $$
  select not p_process.lost
    and p_process.renewed_at > statement_timestamp() - p_process.lease_ms * interval '1 ms'
$$;
