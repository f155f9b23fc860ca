-- How many more jobs a queue (`p_group` is '') or one of its groups may start now: null for any
-- number. If there is no room, `retry_at` says when to look again.
create or replace function pgqueue.room(
  p_queue text, p_group text, p_rules jsonb, p_now timestamptz,
  out allowance integer, out retry_at timestamptz
)
language plpgsql stable as $$
declare
  v_limits record := pgqueue.limits_of(p_queue, p_group, p_rules);
  v_starts bigint;
  v_oldest timestamptz;
begin
  if v_limits.paused_until > p_now then
    allowance := 0;
    retry_at := v_limits.paused_until;
    return;
  end if;

  allowance := v_limits.concurrency - coalesce((p_rules -> 'running' -> p_group)::integer, 0);
  if allowance <= 0 then
    -- A job that ends wakes the queue, unless it was claimed before there was a limit.
    retry_at := p_now + interval '1 s';
  end if;

  if v_limits.rate_max is not null then
    select coalesce(sum(starts), 0), min(started_by) into v_starts, v_oldest
    from pgqueue.rate_bucket
    where queue = p_queue and group_key = p_group and started_by > p_now - v_limits.rate_per
      and starts > 0;
    allowance := least(allowance, v_limits.rate_max - v_starts);
    if v_starts >= v_limits.rate_max then
      retry_at := v_oldest + v_limits.rate_per;
    end if;
  end if;
end $$;
