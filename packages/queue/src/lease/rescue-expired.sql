-- Retires every process but the judge whose lease has run out. Returns how many jobs it rescued.
create or replace function pgqueue.rescue_expired(p_judge integer, p_steady_ms bigint) returns integer
language plpgsql :pinned_plans as $$
declare
  v_id integer;
  v_rescued integer := 0;
begin
  -- This call may have been held up by an outage, which makes `p_steady_ms` out of date.
  perform from pgqueue.process
  where id = p_judge and clock_timestamp() - renewed_at > short_lease_ms * interval '1 ms';
  if found then
    return 0;
  end if;

  -- The row lock checks the lease once more, in case it was renewed a moment ago.
  for v_id in
    select p.id from pgqueue.process p
    where p.id is distinct from p_judge and pgqueue.is_expired(p, p_steady_ms)
    order by p.id
    for update skip locked
  loop
    v_rescued := v_rescued + pgqueue.retire_process(v_id);
  end loop;
  return v_rescued;
end $$;
