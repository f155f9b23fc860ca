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

-- Starts the time for which the keys of jobs that have just ended stay taken.
create or replace function pgqueue.expire_holds(p_ids bigint[]) returns void
language plpgsql as $$
begin
  update pgqueue.key_hold set expires_at = clock_timestamp() + hold_ms * interval '1 ms' where job_id = any (p_ids);
end $$;
