-- What a claim needs to know to enforce a queue's limits:
--   limits   the handler's, with those set at run time over them
--   rated    whether the queue or any group has a rate limit
--   running  only under a concurrency limit: running jobs by group, and all of them under ''
create or replace function pgqueue.queue_rules(p_queue text) returns jsonb
language plpgsql as $$
declare
  v_limits jsonb := coalesce((
    select jsonb_strip_nulls(coalesce(declared -> 'limits', '{}') || overrides)
    from pgqueue.policy where queue = p_queue and group_key = ''
  ), '{}');
  v_rules jsonb;
begin
  v_rules := jsonb_build_object('limits', v_limits, 'rated',
    v_limits ?| array['rateLimit', 'groupRateLimit']
    or exists (select from pgqueue.policy where queue = p_queue and overrides ? 'groupRateLimit')
  );
  if v_limits ?| array['globalConcurrency', 'groupConcurrency']
    or exists (select from pgqueue.policy where queue = p_queue and overrides ? 'groupConcurrency')
  then
    v_rules := v_rules || jsonb_build_object('running', (
      select jsonb_object_agg(coalesce(group_key, ''), running)
      from (
        select group_key, count(*) as running
        from pgqueue.running_jobs(p_queue)
        -- The rollup adds the queue's total, as in count_starts.
        group by rollup (group_key)
        having group_key is distinct from ''
      ) counts
    ));
  end if;
  return v_rules;
end $$;
