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
