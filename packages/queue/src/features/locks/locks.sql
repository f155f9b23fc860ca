-- A key's requests stand in the order of their tokens, and the first holds the lock. Whoever adds or
-- removes one has the key's turn, so a token is drawn only after all lower ones of its key have committed.

-- Takes the turns of these keys, until the commit. Keys share 16 advisory locks, so that many of them
-- cost little and cannot fill the server's table of locks.
create or replace function pgqueue.take_lock_turns(p_keys text[]) returns void
language plpgsql as $$
begin
  perform pg_advisory_xact_lock(hashtext('pgqueue:lock'), turn) from generate_series(0, 15) turn
  where (select bit_or(1 << (hashtext(key) & 15)) from unnest(p_keys) key) & (1 << turn) <> 0;
end $$;

-- A failover may lose the last tokens that were drawn, and a restore many more. So the sequence is kept
-- up with the clock, in microseconds, which have passed them all by then. Unlike the clock, it never goes
-- back. It runs as its owner, since an app's role may use the sequence but not set it.
create or replace function pgqueue.advance_lock_tokens() returns void
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
  v_now bigint := pgqueue.to_micros(clock_timestamp());
begin
  perform pg_advisory_xact_lock(hashtext('pgqueue:lock'), -1);
  -- Far fewer than 100,000 are drawn between the look and the setval, which therefore never lowers it.
  perform setval('pgqueue.lock_token'::regclass, v_now) from pgqueue.lock_token where last_value < v_now - 100000;
end $$;

-- Gives each of these keys to its first request, and tells the processes that wait for that, except
-- `p_process`. It returns that one's, as [call, token, true] with commas between.
create or replace function pgqueue.pass_locks(p_keys text[], p_process integer) returns text
language plpgsql as $$
declare
  v_next record;
  v_own text[];
begin
  for v_next in
    update pgqueue.lock_request set holds = true, since = clock_timestamp()
    where not holds and ctid = any (array(
      select (select ctid from pgqueue.lock_request where key = freed order by token limit 1) from unnest(p_keys) freed
    ))
    returning process_id, format('[%s,"%s",true]', call, token) as state
  loop
    if v_next.process_id = p_process then
      v_own := v_own || v_next.state;
    else
      perform pg_notify('pgqueue:lock', format('[%s,%s]', v_next.process_id, v_next.state));
    end if;
  end loop;
  return array_to_string(v_own, ',');
end $$;

-- Removes a process's requests with the tokens `p_ended`, and then adds one for each of `p_calls`, unless
-- its key already has more than its `p_most_ahead`. It returns null if the lease is lost. Otherwise it
-- gives {removed: tokens, states: [[call, token, holds], ...]}, with the state of each request
-- that it has added or that now holds.
create or replace function pgqueue.change_locks(
  p_process integer, p_ended bigint[], p_ended_keys text[], p_calls bigint[], p_keys text[], p_most_ahead integer[]
) returns json
language plpgsql :pinned_plans as $$
declare
  v_removed text[];
  v_passed text;
  v_added text;
begin
  -- As for a claim, this keeps a rescue from missing what is added here.
  perform pg_advisory_xact_lock_shared(hashtext('pgqueue:process'), p_process);
  if not exists (select from pgqueue.process where id = p_process and not lost) then
    return null;
  end if;
  perform pgqueue.take_lock_turns(p_ended_keys || p_keys);

  if p_ended <> '{}' then
    with removed as (
      delete from pgqueue.lock_request where process_id = p_process and ctid = any (array(
        select (select ctid from pgqueue.lock_request r where r.key = ended.key and r.token = ended.token)
        from unnest(p_ended_keys, p_ended) ended (key, token)
      ))
      returning token
    )
    select array_agg(token::text) into v_removed from removed;
    v_passed := pgqueue.pass_locks(p_ended_keys, p_process);
  end if;

  if p_calls = '{}' then
    -- If a crash of Postgres brings a removed request back, its process removes it again.
    perform set_config('synchronous_commit', 'off', true);
  else
    if nextval('pgqueue.lock_token') < pgqueue.to_micros(clock_timestamp()) - 100000 then
      perform pgqueue.advance_lock_tokens();
    end if;
    with added as (
      insert into pgqueue.lock_request (key, token, process_id, call, holds, since)
      select key, nextval('pgqueue.lock_token'), p_process, call, ahead = 0, clock_timestamp()
      from (
        select *, row_number() over (partition by key order by call) - 1
          + (select count(*) from pgqueue.lock_request r where r.key = given.key collate "C") as ahead
        from (
          select call, key collate "C", most_ahead from unnest(p_calls, p_keys, p_most_ahead) u (call, key, most_ahead)
        ) given
        order by key, call offset 0
      ) counted
      where ahead <= most_ahead
      returning '[' || call || ',"' || token || '",' || holds || ']' as state
    )
    select string_agg(state, ',') into v_added from added;
  end if;
  return format('{"removed":%s,"states":[%s]}', coalesce(to_json(v_removed), '[]'), concat_ws(',', v_passed, v_added));
end $$;

-- [call, token, holds, key] for each request of a process. An index for this would cost each lock more.
create or replace function pgqueue.own_locks(p_process integer) returns text
language plpgsql stable :pinned_plans as $$
begin
  return to_json(array(
    select json_build_array(call, token::text, holds, key) from pgqueue.lock_request where process_id = p_process
  ));
end $$;

-- The id of the caller's transaction, or null if it keeps one snapshot, which is older than any lock it takes.
create or replace function pgqueue.locking_transaction() returns text
language sql as $$
  select pg_current_xact_id()::text where current_setting('transaction_isolation') like 'read %committed'
$$;

-- Those of these transactions that have ended. An id with no age is yet to be drawn: a failover has lost it.
create or replace function pgqueue.ended_transactions(p_ids text[]) returns json
language sql stable as $$
  select to_json(array(
    select id::text from unnest(p_ids::xid8[]) id
    where pg_visible_in_snapshot(id, pg_current_snapshot()) or age(id::xid) <= 0
  ))
$$;

-- Frees the locks of processes that have gone.
create or replace function pgqueue.locks_on_declare() returns void
language plpgsql as $$
declare
  v_gone integer[] := array(
    select process_id from pgqueue.lock_request except select id from pgqueue.process where not lost
  );
  v_keys text[] := array(select distinct key from pgqueue.lock_request where process_id = any (v_gone));
begin
  if v_keys <> '{}' then
    -- All turns, since one rescue may come here for several processes, and must keep their order.
    perform pg_advisory_xact_lock(hashtext('pgqueue:lock'), turn) from generate_series(0, 15) turn;
    delete from pgqueue.lock_request where process_id = any (v_gone) and key = any (v_keys);
    perform pgqueue.pass_locks(v_keys, null);
  end if;
end $$;

-- A JSON array of the first `p_limit` locks whose keys have a prefix, each with its first requests.
create or replace function pgqueue.list_locks(p_prefix text, p_limit integer) returns text
language plpgsql stable :pinned_plans as $$
begin
  return to_json(array(
    select json_build_object(
      'key', held.key,
      'waiting', (select count(*) - 1 from pgqueue.lock_request r where r.key = held.key),
      'requests', array(
        select json_build_object(
          'token', r.token::text, 'processId', r.process_id, 'host', p.details -> 'host', 'pid', p.details -> 'pid',
          'since', pgqueue.epoch_ms(r.since)
        )
        from pgqueue.lock_request r left join pgqueue.process p on p.id = r.process_id
        where r.key = held.key order by r.token limit 21
      )
    )
    from (select distinct key from pgqueue.lock_request where key >= p_prefix order by key limit p_limit) held
    where starts_with(held.key, p_prefix) order by held.key
  ));
end $$;
