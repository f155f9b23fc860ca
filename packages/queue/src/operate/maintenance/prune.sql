-- One of a round's tasks: prunes what `p_target` names, from `p_cursor` or else from the front.
create or replace function pgqueue.prune(
  p_target text, p_cursor jsonb, p_deadline timestamptz, out cursor jsonb, out more boolean
)
language plpgsql as $$
begin
  more := false;
  case p_target
    when 'receipts' then
      perform pgqueue.expire_all_receipts();
    when 'deadlines' then
      select to_jsonb(expired.cursor), expired.more into cursor, more
      from pgqueue.expire_overdue(p_cursor::bigint, p_deadline) expired;
    when 'hints' then
      -- Finding them reads from the front, so it begins only in a sweep.
      more := case when p_cursor is distinct from '0' then pgqueue.tend_idle_queues(p_deadline) else false end;
      cursor := to_jsonb(more::integer);
    when 'pauses' then
      -- No index finds these rows, so they are pruned only in a sweep, which is a round without
      -- cursors.
      if p_cursor is null then
        perform pgqueue.prune_pauses(), pgqueue.prune_windows();
      end if;
      cursor := '0';
    when 'line waits' then
      -- This too reads from the front of an index.
      perform pgqueue.record_line_waits() where p_cursor is null;
      cursor := '0';
    when 'subscriptions' then
      perform pgqueue.prune_subscriptions();
    when 'dead' then
      select pruned.cursors, pruned.more into cursor, more from pgqueue.prune_dead(p_cursor, p_deadline) pruned;
    when 'messages' then
      -- Nor does an index find these.
      if p_cursor is null then
        perform pgqueue.release_left_messages();
      end if;
      select to_jsonb(pruned.cursor), pruned.more into cursor, more
      from pgqueue.prune_segments(p_cursor::bigint, p_deadline) pruned;
    when 'archive' then
      select pruned.cursors, pruned.more into cursor, more
      from pgqueue.prune_archive(p_cursor, p_deadline) pruned;
    else
      select to_jsonb(pruned.cursor), pruned.more into cursor, more
      from pgqueue.prune_expired(('pgqueue.' || p_target)::regclass, p_cursor::bigint, p_deadline) pruned;
  end case;
end $$;

-- Deletes expired jobs from the archive, with their steps and tags, in chunks until `p_deadline`.
-- `p_cursors` maps each queue to the expiry, in microseconds, before which it is already pruned.
-- Without it, the queues are looked up and read from the front, past every dead index entry.
create or replace function pgqueue.prune_archive(
  p_cursors jsonb, p_deadline timestamptz, out cursors jsonb, out more boolean
)
language plpgsql as $$
declare
  c_chunk constant integer := 2000;
  v_now timestamptz := clock_timestamp();
  v_queue text;
  v_from timestamptz;
  v_chunk record;
  -- Changing a jsonb object copies it, so the new cursors are collected here and added at the end.
  v_queues text[] := '{}';
  v_micros bigint[] := '{}';
begin
  more := false;
  cursors := p_cursors;
  if cursors is null then
    -- Backwards, since the last entry of a queue is the least likely to be dead.
    with recursive listed (queue) as (
      (select queue from pgqueue.archive_batch order by queue desc, expires_at desc limit 1)
      union all
      select (
        select b.queue from pgqueue.archive_batch b where b.queue < listed.queue
        order by b.queue desc, b.expires_at desc limit 1
      )
      from listed where listed.queue is not null
    )
    select coalesce(jsonb_object_agg(queue, 0), '{}') into cursors from listed where queue is not null;
  end if;

  -- The queue that is furthest behind goes first.
  for v_queue, v_from in
    select key, since.at
    from jsonb_each_text(cursors), pgqueue.from_micros(value::bigint) since (at)
    -- Most queues have nothing to prune. `offset 0` keeps this one look-up for each.
    where exists (
      select from pgqueue.archive_batch where queue = key collate "C" and expires_at between since.at and v_now offset 0
    )
    order by since.at
  loop
    loop
      with batch as (
        delete from pgqueue.archive_batch
        where ctid = any (array(
          select tid from (
            select ctid as tid, sum(size) over (order by expires_at, id) - size as jobs_before
            from pgqueue.archive_batch
            where queue = v_queue and expires_at between v_from and v_now
            order by expires_at, id
            limit c_chunk
          ) oldest
          where jobs_before < c_chunk
        ))
        returning expires_at, size, job_ids
      ), removed as (
        delete from pgqueue.archived_job
        where id = any (array(select unnest(job_ids) from batch)) and expires_at <= v_now
        returning id, has_side_rows, has_steps, tags
      )
      select coalesce(sum(size), 0) >= c_chunk as is_full, max(expires_at) as last,
        (select array_agg(id) from removed where has_side_rows or has_steps or tags is not null) as forgotten_ids
      into v_chunk
      from batch;

      perform pgqueue.forget_jobs(v_chunk.forgotten_ids);
      v_from := coalesce(v_chunk.last, v_from);
      more := v_chunk.is_full and clock_timestamp() > p_deadline;
      exit when more or not v_chunk.is_full;
    end loop;
    v_queues := array_append(v_queues, v_queue);
    v_micros := array_append(v_micros, pgqueue.to_micros(v_from));
    exit when more;
  end loop;
  cursors := cursors || coalesce(
    (select jsonb_object_agg(queue, micros) from unnest(v_queues, v_micros) pruned (queue, micros)), '{}'
  );
end $$;

-- Deletes the rows of a table whose indexed `expires_at` has passed, in chunks until `p_deadline`.
-- `p_cursor` is the expiry, in microseconds, before which it is already pruned. Rows that an
-- enqueue or a claim has locked are left for a later sweep from the front.
create or replace function pgqueue.prune_expired(
  p_table regclass, p_cursor bigint, p_deadline timestamptz, out cursor bigint, out more boolean
)
language plpgsql as $$
declare
  -- A flow takes its nodes with it, so its chunks are smaller.
  v_is_flow boolean := p_table = 'pgqueue.flow'::regclass;
  v_limit integer := case when v_is_flow then 100 else 2000 end;
  v_from timestamptz := pgqueue.from_micros(coalesce(p_cursor, 0));
  v_chunk record;
begin
  loop
    execute format($chunk$
      with removed as (
        delete from %1$s
        where ctid = any (array(
          select ctid from %1$s where expires_at between $1 and now()
          order by expires_at
          limit $2
          for update skip locked
        ))
        returning expires_at, %2$s as flow_id
      )
      select count(*) = $2 as is_full, max(expires_at) as last, array_agg(flow_id) as flow_ids
      from removed
    $chunk$, p_table, case when v_is_flow then 'id' else 'null::bigint' end)
    into v_chunk using v_from, v_limit;

    if v_is_flow and v_chunk.flow_ids is not null then
      delete from pgqueue.flow_node where flow_id = any (v_chunk.flow_ids);
    end if;
    v_from := coalesce(v_chunk.last, v_from);
    more := v_chunk.is_full;
    exit when not more or clock_timestamp() > p_deadline;
  end loop;
  cursor := pgqueue.to_micros(v_from);
end $$;

-- Forgets pauses that have run out, and the rules of a queue or group that had nothing else.
create or replace function pgqueue.prune_pauses() returns void
language plpgsql as $$
declare
  v_policy record;
begin
  for v_policy in
    select queue, group_key, declared = '{}' and overrides = '{}' as is_empty
    from pgqueue.policy where paused_until <= now()
    limit 1000
    for update skip locked
  loop
    if v_policy.is_empty then
      delete from pgqueue.policy where queue = v_policy.queue and group_key = v_policy.group_key;
    else
      update pgqueue.policy set paused_until = null
      where queue = v_policy.queue and group_key = v_policy.group_key;
    end if;
  end loop;
end $$;

-- Forgets the windows of named rate limits that their queue has stopped stating.
create or replace function pgqueue.prune_windows() returns void
language plpgsql as $$
declare
  v_locked tid[] := array(
    select ctid from pgqueue.shared_window s where not pgqueue.is_stated(s) for update skip locked
  );
begin
  -- The policies are read again after the lock, so a change that states a window is seen or waits.
  delete from pgqueue.shared_window s where ctid = any (v_locked) and not pgqueue.is_stated(s);
end $$;

-- Whether the limits of a window's queue, or of one of its groups, have that window.
create or replace function pgqueue.is_stated(p_window pgqueue.shared_window) returns boolean
language plpgsql stable as $$
begin
  return exists (
    select from pgqueue.policy p,
      lateral (values (p.declared -> 'limits'), (p.overrides)) stated (limits),
      unnest(array['rateLimit', 'groupRateLimit']) kind,
      pgqueue.windows_of(p.queue, stated.limits -> kind) w
    where p.queue = p_window.queue and w.name = p_window.name and w.per_ms = p_window.per_ms
  );
end $$;

-- Gives a queue's workers the jobs of its SQL readers back, even if nobody reads it again.
-- It also deletes the claims that readers have left empty; see close_reads.
create or replace function pgqueue.expire_all_receipts() returns void
language plpgsql as $$
begin
  perform pgqueue.expire_receipts(queue)
  from (select distinct queue from pgqueue.receipt where expires_at <= now()) overdue;
  perform pgqueue.close_reads(array[process_id], array[ticket], null) from pgqueue.claim where process_id < 0;
end $$;
