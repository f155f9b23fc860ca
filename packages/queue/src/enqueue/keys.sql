-- Returns `p_ids`, except that a job whose unique key is taken gets the id of the job that has the key.
-- It only reads, because an insert would wait for whoever is claiming or finishing that job.
create or replace function pgqueue.find_unique(p_queue text, p_options jsonb, p_ids bigint[])
returns bigint[]
language plpgsql as $$
declare
  -- This spares a look-up for each job where no key outlasts its job.
  v_has_holds boolean := exists (select from pgqueue.key_hold);
begin
  return array(
    select coalesce((
      select j.id from pgqueue.job j
      where starts_with(given.dedupe_key, 'u') and j.dedupe_key = given.dedupe_key
        and j.queue = coalesce(given.queue, p_queue) and j.group_key = coalesce(given.group_key, '')
    ), case when v_has_holds then
      pgqueue.key_holder(coalesce(given.queue, p_queue), coalesce(given.group_key, ''), given.dedupe_key)
    end, p_ids[position])
    from rows from (
      jsonb_to_recordset(p_options) as (queue text, group_key text, dedupe_key text)
    ) with ordinality given (queue, group_key, dedupe_key, position)
  );
end $$;

-- Makes the unique keys of these live jobs outlast them, if they ask for that. Returns the ids of those
-- whose key another job has in this way. Callers take turns, since each has the key in the live table.
create or replace function pgqueue.hold_keys(p_ids bigint[]) returns bigint[]
language plpgsql as $$
declare
  v_job record;
  v_refused bigint[] := '{}';
begin
  delete from pgqueue.key_hold where job_id = any (p_ids);
  for v_job in
    select id, queue, group_key, dedupe_key, hold_ms from pgqueue.job where id = any (p_ids) and hold_ms is not null
  loop
    insert into pgqueue.key_hold as h (dedupe_key, queue, group_key, job_id, hold_ms)
    values (v_job.dedupe_key, v_job.queue, v_job.group_key, v_job.id, v_job.hold_ms)
    on conflict (dedupe_key, queue, group_key) do update
      set job_id = excluded.job_id, hold_ms = excluded.hold_ms, expires_at = excluded.expires_at
      where h.expires_at <= clock_timestamp();
    if not found then
      v_refused := v_refused || v_job.id;
    end if;
  end loop;
  return v_refused;
end $$;

-- The job whose hold on a unique key has not expired, or null.
create or replace function pgqueue.key_holder(p_queue text, p_group text, p_dedupe_key text) returns bigint
language plpgsql strict as $$
begin
  return (
    select job_id from pgqueue.key_hold
    where dedupe_key = p_dedupe_key and queue = p_queue and group_key = p_group
      and expires_at > clock_timestamp()
  );
end $$;

-- Returns `ids`, except that a throttled job gets the id of the job that began its key's window.
create or replace function pgqueue.pass_throttles(
  p_queue text, p_options jsonb, inout ids bigint[], p_now timestamptz
)
language plpgsql as $$
declare
  v_job record;
begin
  for v_job in
    select coalesce(queue, p_queue) as queue, coalesce(group_key, '') as group_key, key, window_ms, position
    from rows from (
      jsonb_to_recordset(p_options) as (queue text, group_key text, throttle_key text, throttle_ms bigint)
    ) with ordinality given (queue, group_key, key, window_ms, position)
    where key is not null
    -- Every caller locks the keys in this order, so two calls cannot deadlock.
    order by key collate "C", 1, 2, position
  loop
    ids[v_job.position] := pgqueue.pass_throttle(
      v_job.queue, v_job.group_key, v_job.key, v_job.window_ms, ids[v_job.position], p_now
    );
  end loop;
end $$;

-- The id of the job that holds a throttle key's window: `p_id` if the window was free.
create or replace function pgqueue.pass_throttle(
  p_queue text, p_group text, p_key text, p_window_ms bigint, p_id bigint, p_now timestamptz
) returns bigint
language plpgsql as $$
declare
  v_holder bigint;
begin
  loop
    -- Read first: an upsert would lock the row for the rest of a throttled caller's transaction.
    select job_id into v_holder from pgqueue.throttle
    where queue = p_queue and group_key = p_group and key = p_key
      -- Adding zero makes the condition unfit for the index on expires_at, which would read every open
      -- window. The plan then uses the primary key.
      and expires_at + interval '0' > p_now;
    if found then
      return v_holder;
    end if;

    insert into pgqueue.throttle as t (queue, group_key, key, job_id, expires_at)
    values (p_queue, p_group, p_key, p_id, p_now + p_window_ms * interval '1 ms')
    on conflict (queue, group_key, key) do update
      set job_id = excluded.job_id, expires_at = excluded.expires_at
      where t.expires_at <= p_now;
    if found then
      return p_id;
    end if;
  end loop;
end $$;
