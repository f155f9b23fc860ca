-- Changes the rules of a queue (`p_group` is '') or of one of its groups. `p_change` is one of:
--   {pauseMs}  pauses for at least so long, for ever if it is null, and resumes if it is 0
--   {limits}   sets these over the earlier ones, or with null forgets all that were set
--   {forget}   forgets the one limit of this name
create or replace function pgqueue.set_policy(p_queue text, p_group text, p_change jsonb) returns void
language plpgsql :pinned_plans as $$
declare
  v_now timestamptz := clock_timestamp();
begin
  -- The update locks the row, so that nobody tidies it away before the next statement.
  insert into pgqueue.policy (queue, group_key) values (p_queue, p_group)
  on conflict (queue, group_key) do update set queue = excluded.queue;

  update pgqueue.policy set
    paused_until = case
      when not p_change ? 'pauseMs' then paused_until
      when p_change -> 'pauseMs' = 'null' then 'infinity'
      when p_change -> 'pauseMs' = '0' then null
      else greatest(paused_until, v_now + (p_change -> 'pauseMs')::bigint * interval '1 ms')
    end,
    overrides = case when p_change -> 'limits' = 'null' then '{}'
      else (overrides - coalesce(p_change ->> 'forget', '')) || coalesce(p_change -> 'limits', '{}') end
  where queue = p_queue and group_key = p_group;

  delete from pgqueue.policy
  where queue = p_queue and group_key = p_group
    and declared = '{}' and overrides = '{}' and (paused_until > v_now) is not true;
  perform pgqueue.share_windows(p_queue, p_change -> 'limits');
  if p_group <> '' then
    insert into pgqueue.lane_hint (queue, changed) values (p_queue, p_group);
  end if;
  perform pgqueue.wake(p_queue, v_now);
end $$;
