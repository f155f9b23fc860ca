-- The limits in force for a queue (`p_group` is '') or for one of its groups.
create or replace function pgqueue.limits_of(
  p_queue text, p_group text, p_rules jsonb,
  out paused_until timestamptz, out concurrency integer, out rate_max integer, out rate_per interval
)
language plpgsql stable as $$
declare
  v_overrides jsonb;
  v_limits jsonb;
  v_rate jsonb;
begin
  select p.paused_until, p.overrides into paused_until, v_overrides
  from pgqueue.policy p where p.queue = p_queue and p.group_key = p_group;

  v_limits := (p_rules -> 'limits') || coalesce(v_overrides, '{}');
  concurrency := v_limits ->> case p_group when '' then 'globalConcurrency' else 'groupConcurrency' end;
  v_rate := v_limits -> case p_group when '' then 'rateLimit' else 'groupRateLimit' end;
  rate_max := v_rate ->> 'max';
  rate_per := (v_rate ->> 'per')::bigint * interval '1 ms';
end $$;
