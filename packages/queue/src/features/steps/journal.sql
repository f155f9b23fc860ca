-- A job's entries. Those from before the journal have no order but their times, so they are optional. They are
-- spread over three tables, and each moves into `step` when a run comes to it.
-- It is a single select that returns a table, because the planner inlines such a function into its caller.
-- Each part is in the order of its index, and a row of `step` has that index's collation. So a page of entries
-- is read without sorting all that follow it.
create or replace function pgqueue.journal_of(p_id bigint) returns setof pgqueue.step
language sql stable as $$
  (
    select
      job_id, name, saved_at, result, wake_at, coalesce(kind, case when wake_at is null then 'step' else 'sleep' end),
      message_name, child_ids, compensation,
      coalesce(state, case when wake_at is not null or kind = 'children' then 'open' else 'done' end), position,
      state is null or is_optional as is_optional, state is null or is_raw as is_raw, is_provisional, lag_ms,
      case when state is not null then failures else (
        select attempts from pgqueue.step_failure f where f.job_id = p_id and f.name = s.name
      ) end,
      error, key_name, begun_at
    from pgqueue.step s where job_id = p_id
    order by name
  ) union all (
    select
      job_id, name, since, null::json, timeout_at, case when message_names is null then 'children' else 'receive' end,
      null, null::bigint[], null, 'open', null::integer, true, null::boolean, null::boolean, null::integer,
      null::integer, null::json, null, null::timestamptz
    from pgqueue.wait w
    -- `offset 0` keeps this a look-up by key for each row.
    where job_id = p_id and not exists (select from pgqueue.step where job_id = p_id and name = w.name offset 0)
    order by name
  ) union all (
    select
      job_id, name, failed_at, null::json, retry_at, 'step', null, null::bigint[], null,
      case when retry_at is null then 'failed' else 'open' end, null::integer, true, null::boolean,
      null::boolean, null::integer, attempts, error, null, null::timestamptz
    from pgqueue.step_failure f
    where job_id = p_id and not exists (select from pgqueue.step where job_id = p_id and name = f.name offset 0)
    order by name
  )
$$;

-- An entry as a run is given it.
create or replace function pgqueue.entry_json(e pgqueue.step) returns text
language sql stable as $$
  select json_strip_nulls(json_build_object(
    'name', e.name, 'kind', e.kind, 'state', e.state, 'position', e.position, 'isOptional', e.is_optional, 'isRaw', e.is_raw,
    'isProvisional', e.is_provisional, 'lagMs', e.lag_ms, 'failures', e.failures, 'json', e.result::text,
    'error', e.error::text, 'message', e.message_name, 'compensation', e.compensation, 'keyName', e.key_name,
    'begunAt', 1000 * date_part('epoch', e.begun_at),
    'dueAt', 1000 * date_part('epoch', e.wake_at), 'savedAt', 1000 * date_part('epoch', e.saved_at)
  ))::text
$$;

-- The message that has answered an open receive, as an Unread. If it is small, it goes with the journal and
-- spares the run a round trip.
create or replace function pgqueue.unread_of(p_id bigint) returns table (unread json)
language sql stable as $$
  select json_build_object('names', w.message_names, 'message', m.reply)
  from pgqueue.wait w cross join pgqueue.oldest_message(p_id, w.message_names) m
  where w.job_id = p_id and octet_length(m.reply::text) < 8192 limit 1
$$;

create or replace function pgqueue.page_json(p_entries text[], p_is_all boolean, p_unread json) returns json
language sql stable as $$
  select format(
    '{"entries":[%s],"isAll":%s,"unread":%s}', array_to_string(p_entries, ','), to_json(p_is_all), coalesce(p_unread, 'null')
  )::json
$$;

-- As many of a job's entries after the name `p_after` as make a modest reply, as a Page.
create or replace function pgqueue.load_steps(p_id bigint, p_after text) returns json
language plpgsql :pinned_plans as $$
declare
  c_most_bytes constant integer := 4 * 1024 * 1024;
  v_entry text;
  v_entries text[] := '{}';
  v_bytes bigint := 0;
begin
  for v_entry in
    select pgqueue.entry_json(e) from pgqueue.journal_of(p_id) e where name > coalesce(p_after, '') order by name
  loop
    v_entries := v_entries || v_entry;
    v_bytes := v_bytes + octet_length(v_entry);
    exit when v_bytes > c_most_bytes;
  end loop;
  return pgqueue.page_json(v_entries, v_bytes <= c_most_bytes, (select * from pgqueue.unread_of(p_id)));
end $$;

-- The whole journals of many jobs, as an array of pages in their order. It ends before it grows large.
create or replace function pgqueue.load_steps_of(p_ids bigint[]) returns json
language plpgsql stable :pinned_plans as $$
declare
  c_most_bytes constant integer := 4 * 1024 * 1024;
  c_entry_bytes constant integer := 150;
  v_fitting integer;
begin
  select place - 1 into v_fitting
  from (
    select place, sum(c_entry_bytes + octet_length(concat(name, result, error))) over (order by place rows unbounded preceding) as bytes
    from unnest(p_ids) with ordinality given (id, place) cross join pgqueue.journal_of(id)
  ) sizes
  where bytes > c_most_bytes limit 1;
  return (
    select coalesce(json_agg(pgqueue.page_json(entries, true, unread) order by place), '[]')
    from unnest(p_ids[:coalesce(v_fitting, cardinality(p_ids))]) with ordinality given (id, place)
    cross join lateral (select array_agg(pgqueue.entry_json(e)) as entries from pgqueue.journal_of(id) e) journal
    left join pgqueue.unread_of(id) on true
  );
end $$;

-- Stores changes to the journals of jobs that a process still owns, each a SentChange, and has the attempts
-- of those in `p_renewed` count afresh. A job that compensates another writes to that one's journal.
-- The locks last until the commit, so no other process can take a job and miss a change. Unless `p_waits`,
-- which is for one job alone, it passes over those that are locked, so that none waits for another.
-- A job that lacks one of its outcomes in `p_relied_on` counts as not owned, since a journal with a hole could
-- not be replayed.
-- For each job it returns 'stored', null, or 'cancelled' if only what there is to undo was stored.
create or replace function pgqueue.append_steps(
  p_process integer, p_ids bigint[], p_tickets bigint[], p_steps jsonb, p_renewed bigint[], p_waits boolean,
  p_relied_on jsonb default null
) returns json
language plpgsql :index_plans as $$
declare
  v_lacking_ids bigint[] := '{}';
  v_jobs record;
  v_stored record;
begin
  if p_relied_on <> '{}' then
    v_lacking_ids := array(select json_array_elements_text(pgqueue.jobs_lacking_steps(p_relied_on))::bigint);
  end if;
  if p_waits then
    -- A transactional step must not take a lock for which it would wait for another's, so only a write
    -- that is going to change the row takes more than a share.
    perform from pgqueue.job
    where id = p_ids[1] and process_id = p_process and ticket = p_tickets[1] and (
      has_steps is not true or p_renewed <> '{}'
      or must_compensate is not true and compensates_id is null and p_steps @> '[{"compensation": "pending"}]'
    )
    for no key update;
    perform from pgqueue.job where id = p_ids[1] and process_id = p_process and ticket = p_tickets[1] for share;
  else
    set local lock_timeout = '100ms';
  end if;

  select
    array_agg(coalesce(compensates_id, id)) as journal_ids,
    array_agg(queue) as queues,
    array_agg(case when cancelling then 'cancelled' when id is not null then 'stored' end) as replies,
    array_agg(case when id is not null then cancelling is true end) as are_cancelled,
    array_agg(must_compensate is true) as are_owing,
    array_agg(id) filter (where has_steps is not true and id is not null) as unmarked_ids,
    array_agg(id) filter (where id = any (p_renewed)) as renewed_ids
  into v_jobs
  from (
    select j.* from unnest(p_ids, p_tickets) with ordinality given (id, ticket, position)
    left join lateral (
      select id, queue, cancelling, has_steps, must_compensate, compensates_id from pgqueue.job
      where id = given.id and process_id = p_process and ticket = given.ticket and given.id <> all (v_lacking_ids)
      for share skip locked
    ) j on true
    order by given.position
  ) locked;

  with changes as (
    select v_jobs.journal_ids[job] as job_id, * from jsonb_to_recordset(p_steps) as (
      job integer, name text, kind text, state text, position integer, "isOptional" boolean, "isRaw" boolean,
      "isProvisional" boolean, "lagMs" integer, failures integer, result text, error text, message text,
      compensation text, "keyName" text, "waitMs" bigint, "isMoved" boolean, "outlastsCancel" boolean
    )
    where not v_jobs.are_cancelled[job] or v_jobs.are_cancelled[job] and "outlastsCancel"
  ), stored as (
    insert into pgqueue.step as old (
      job_id, name, kind, state, position, is_optional, is_raw, is_provisional, lag_ms, failures, result, error,
      message_name, compensation, key_name, wake_at
    )
    select
      job_id, name, kind, state, position, "isOptional", "isRaw", "isProvisional", "lagMs", failures, result::json,
      error::json, message, compensation, "keyName", clock_timestamp() + "waitMs" * interval '1 ms'
    from changes c
    -- `offset 0` keeps this a look-up by key.
    where "isMoved" is not true or not exists (select from pgqueue.step where job_id = c.job_id and name = c.name offset 0)
    on conflict (job_id, name) do update set
      (
        kind, state, position, is_optional, is_raw, is_provisional, lag_ms, failures, result, error, message_name,
        compensation, saved_at
      ) = (
        excluded.kind, excluded.state, excluded.position, excluded.is_optional, excluded.is_raw, excluded.is_provisional,
        excluded.lag_ms, excluded.failures, excluded.result, excluded.error, excluded.message_name,
        excluded.compensation, excluded.saved_at
      ),
      begun_at = case
        when old.compensation = 'pending' and (old.kind = 'children' or excluded.state <> 'done')
        then coalesce(old.begun_at, old.saved_at)
      end,
      wake_at = coalesce(case when excluded.kind in ('sleep', 'receive') then old.wake_at end, excluded.wake_at)
    -- A step whose commit went unanswered looks failed to its run, and must not run again for that.
    where (old.kind = 'step' and old.state = 'done' and excluded.state <> 'done') is not true
  )
  select
    bool_or(kind in ('receive', 'children') or "isMoved") as has_more,
    array_agg(job_id) filter (where compensation = 'pending' and job_id = p_ids[job] and not v_jobs.are_owing[job]) as owing_ids,
    array_agg(job_id) filter (where compensation is null and "outlastsCancel" and job_id = p_ids[job]) as spared_ids
  into v_stored
  from changes;

  if v_stored.has_more then
    perform pgqueue.finish_changes(v_jobs.journal_ids, v_jobs.queues, v_jobs.replies, p_steps);
  end if;
  -- Later steps leave the job's row as it is. Above READ COMMITTED, a change would fail any step's
  -- transaction that is open at the same time.
  if v_jobs.unmarked_ids is not null or v_stored.owing_ids is not null then
    update pgqueue.job set has_steps = true, must_compensate = case when id = any (v_stored.owing_ids) then true else must_compensate end
    where id = any (v_jobs.unmarked_ids || v_stored.owing_ids);
  end if;
  -- A step that has failed for certain leaves nothing to undo.
  if v_stored.spared_ids is not null then
    -- A transactional step may be about to commit its own undo. Only a statement after the lock sees that.
    perform from pgqueue.job where id = any (v_stored.spared_ids) for no key update;
    update pgqueue.job j set must_compensate = null
    where id = any (v_stored.spared_ids) and must_compensate
      and not exists (select from pgqueue.step where job_id = j.id and compensation = 'pending' offset 0);
  end if;
  if v_jobs.renewed_ids is not null then
    update pgqueue.job set attempt = 1 where id = any (v_jobs.renewed_ids);
  end if;
  return to_json(v_jobs.replies);
end $$;

-- The rarer part of append_steps. It moves entries, keeps a row of `wait` for each open one whose answer
-- should wake its job, and consumes the messages that were received.
create or replace function pgqueue.finish_changes(p_ids bigint[], p_queues text[], p_replies text[], p_steps jsonb)
returns void
language plpgsql as $$
declare
  v_change record;
begin
  for v_change in
    select p_ids[job] as job_id, * from jsonb_to_recordset(p_steps) as (
      job integer, name text, kind text, state text, position integer, "isOptional" boolean, "isRaw" boolean,
      "isProvisional" boolean, failures integer, error text, message text, compensation text, "waitMs" bigint,
      names text[], takes bigint, "isMoved" boolean, "outlastsCancel" boolean
    )
    where p_replies[job] = 'stored' or p_replies[job] = 'cancelled' and "outlastsCancel"
  loop
    if v_change."isMoved" then
      update pgqueue.step set (kind, state, position, is_optional, is_raw, is_provisional, failures, compensation) = (
        v_change.kind, v_change.state, v_change.position, v_change."isOptional", v_change."isRaw",
        v_change."isProvisional", v_change.failures, v_change.compensation
      )
      where job_id = v_change.job_id and name = v_change.name;
    end if;
    continue when v_change.kind not in ('receive', 'children');
    if v_change.state <> 'open' or v_change.error is not null then
      delete from pgqueue.wait where job_id = v_change.job_id and name = v_change.name;
      if v_change.kind = 'children' and v_change.state = 'done' then
        -- It has taken its answer, and needs no further look.
        update pgqueue.child_count set has_news = false where ctid = any (array(
          select ctid from pgqueue.child_count where parent_id = v_change.job_id and step = v_change.name
          for no key update skip locked
        ));
      elsif v_change.takes is not null then
        -- Since the run read it, it may have moved to a job that replaces this one.
        delete from pgqueue.message
        where job_id = any (array[v_change.job_id, (select follower_id from pgqueue.job where id = v_change.job_id)])
          and name = v_change.message and id = v_change.takes;
      end if;
    elsif v_change."isMoved" is not true then
      if v_change.kind = 'children' and v_change."waitMs" is null then
        -- A crash of the database has lost the commit that made them. With no entry, the job makes them again.
        delete from pgqueue.step where job_id = v_change.job_id and name = v_change.name and child_ids is null;
        continue when found;
      end if;
      insert into pgqueue.wait (job_id, name, queue, message_names)
      values (v_change.job_id, v_change.name, p_queues[v_change.job], v_change.names)
      on conflict (job_id, name) do update set message_names = excluded.message_names
      where wait.message_names is distinct from excluded.message_names;
    end if;
  end loop;
end $$;

-- A pod from before the journal claims nothing any more, but must be able to store the steps that it is
-- running, or they would run again. They become entries as its earlier ones do; see journal_of.
create or replace function pgqueue.save_step(
  p_process integer, p_ticket bigint, p_id bigint, p_name text, p_result json, p_sleep_ms bigint,
  p_compensates boolean default false
) returns json
language plpgsql :index_plans as $$
begin
  update pgqueue.job set has_steps = true, must_compensate = case when p_compensates then true else must_compensate end
  where id = p_id and process_id = p_process and ticket = p_ticket and (cancelling is not true or p_compensates);
  if not found then
    return 'false';
  end if;
  insert into pgqueue.step (job_id, name, result, wake_at, compensation)
  values (p_id, p_name, p_result, clock_timestamp() + p_sleep_ms * interval '1 ms', case when p_compensates then 'pending' end);
  return 'true';
end $$;

-- Passes over all of a batch, which the pod then sends to save_step.
create or replace function pgqueue.save_steps(p_process integer, p_steps jsonb) returns json
language sql as $$
  select json_agg(position) from generate_series(1, jsonb_array_length(p_steps)) position
$$;
