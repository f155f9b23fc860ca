-- Retires every other process whose lease has run out. `p_judge` is the process that asks. Returns a
-- list of the replies of retire_process.
create or replace function pgqueue.rescue_expired(p_judge integer, p_steady_ms bigint) returns json
language plpgsql :pinned_plans as $$
declare
  v_id integer;
  v_retired json[] := '{}';
begin
  -- This call may have been held up by an outage, which makes `p_steady_ms` out of date.
  perform from pgqueue.process
  where id = p_judge and clock_timestamp() - renewed_at > short_lease_ms * interval '1 ms';
  if found then
    return '[]';
  end if;

  -- The row lock checks the lease once more, in case it was renewed a moment ago.
  for v_id in
    select p.id from pgqueue.process p
    where p.id is distinct from p_judge and pgqueue.is_expired(p, p_steady_ms)
    order by p.id
    for update skip locked
  loop
    v_retired := array_append(v_retired, pgqueue.retire_process(v_id));
  end loop;
  return to_json(v_retired);
end $$;
