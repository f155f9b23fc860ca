-- What becomes of the messages that jobs have ended without. One that was sent with `orEnqueue` goes to the
-- next job with its key. The others stay, and the queue's workers log them.
--
-- `p_are_late` is for messages that committed after their job had ended or been replaced. One that was sent by a
-- key is then as good as sent now, and goes to the job that has the key by now.
create or replace function pgqueue.forward_messages(p_ids bigint[], p_are_late boolean) returns void
language plpgsql strict as $$
declare
  v_id bigint;
  v_received text[];
  v_some record;
  v_taker_id bigint;
  v_waiting bigint[];
begin
  for v_id in select distinct job_id from pgqueue.message where job_id = any (p_ids) and is_left is null loop
    v_received := array(select distinct message_name from pgqueue.step where job_id = v_id and message_name is not null);
    v_waiting := '{}';
    for v_some in
      select queue, job_group, job_key, may_enqueue, array_agg(id) as ids, min(id) as first_id
      from pgqueue.message m,
        lateral (select or_options is not null and (name = any (v_received) or not pgqueue.is_last_chance(m))) e (may_enqueue)
      where job_id = v_id and is_left is null and misfit is null and job_key is not null and (may_enqueue or p_are_late)
      group by queue, job_group, job_key, may_enqueue
      order by may_enqueue desc
    loop
      if v_some.may_enqueue then
        -- It waits only briefly for the key, since other jobs' outcomes may wait for this transaction.
        select taker.id into v_taker_id
        from pgqueue.message m, pgqueue.enqueue_taker(queue, job_group, job_key, or_payload, or_options, 10) taker
        where job_id = v_id and m.id = v_some.first_id;
        if v_taker_id is null or v_taker_id = v_id then
          insert into pgqueue.job_hint (queue, job_id, move) values (v_some.queue, v_id, 'resume');
          v_waiting := v_waiting || v_some.ids;
          continue;
        end if;
      else
        select id into v_taker_id from pgqueue.job
        where dedupe_key = 'u' || v_some.job_key and queue = v_some.queue and group_key = coalesce(v_some.job_group, '');
        continue when not found;
      end if;
      update pgqueue.message set misses = case when name <> all (v_received) then coalesce(misses, 0) + 1 end
      where job_id = v_id and id = any (v_some.ids);
      -- That job may park or end before this commits.
      insert into pgqueue.job_hint (queue, job_id, move) values (v_some.queue, v_taker_id, 'resume');
      perform pgqueue.move_messages(v_id, v_taker_id, v_some.ids), pgqueue.wake(v_some.queue, clock_timestamp());
    end loop;

    with left_over as (
      update pgqueue.message set is_left = true where job_id = v_id and is_left is null and id <> all (v_waiting)
      returning queue, name
    )
    select coalesce(min(queue), (select queue from pgqueue.ended_job where id = v_id)) as queue, min(name) as name, count(*)
    into v_some from left_over;
    -- A dead job's death is logged, and its retry may yet receive them.
    if v_some.count > 0 and not exists (select from pgqueue.dead_job where id = v_id and must_compensate is not true) then
      perform pg_notify('pgqueue:unread', json_build_array(v_some.queue, v_id::text, v_some.count, v_some.name, case
        when p_are_late and v_some.queue is not null and not exists (select from pgqueue.jobs where id = v_id)
        then pgqueue.keep_stray_messages(v_id, v_some.queue)::text
      end)::text);
    end if;
  end loop;
end $$;

-- For a job that was gone by the time that messages for it committed: gives them to a new job, so that they can
-- be seen. That one is cancelled at once, and can no more be retried than a compensated one. Returns its id.
create or replace function pgqueue.keep_stray_messages(p_id bigint, p_queue text) returns bigint
language plpgsql as $$
declare
  v_keeper_id bigint;
begin
  insert into pgqueue.job (queue, queue_hash, created_at, run_at, payload, payload_bytes, meta, must_compensate, has_side_rows)
  values (p_queue, pgqueue.hash_of(p_queue), now(), now(), 'null', 4, jsonb_build_object('unreadOf', p_id::text), true, true)
  returning id into v_keeper_id;
  perform pgqueue.move_messages(p_id, v_keeper_id, array(select id from pgqueue.message where job_id = p_id and is_left));
  perform pgqueue.end_jobs(array[v_keeper_id], 'cancelled');
  return v_keeper_id;
end $$;

-- Whether two jobs in a row have ended without receiving this message or any of its name. If the third does
-- too, no more are made for it: that would never end.
create or replace function pgqueue.is_last_chance(p_message pgqueue.message) returns boolean
language sql immutable as $$
  select (p_message.misses >= 2) is true
$$;

-- Whether a job that ends now may keep unread messages.
create or replace function pgqueue.has_messages_to_leave(p_id bigint) returns boolean
language plpgsql stable as $$
begin
  return exists (
    select from pgqueue.message m where job_id = p_id and (or_options is null or is_left or misfit is not null or pgqueue.is_last_chance(m))
  );
end $$;

-- Gives a job's unread messages, or those in `p_ids`, to another job, with their unique keys and in the same
-- order. Says whether there were any.
create or replace function pgqueue.move_messages(p_from bigint, p_to bigint, p_ids bigint[] default null) returns boolean
language plpgsql as $$
declare
  v_moved record;
begin
  with moved as (
    update pgqueue.message set job_id = p_to, backlog = null where job_id = p_from and (p_ids is null or id = any (p_ids))
    returning id, key
  ), keyed as (
    insert into pgqueue.message_key (job_id, key) select p_to, key from moved where key is not null
    on conflict do nothing
    returning key
  )
  select count(*) as total, array_agg(id) filter (where key is not null and key not in (select key from keyed)) as repeats
  into v_moved from moved;
  if v_moved.repeats is not null then
    delete from pgqueue.message where job_id = p_to and id = any (v_moved.repeats);
  end if;
  return v_moved.total > 0;
end $$;
