-- Forgets pauses that have run out, and the rules of a queue or group that had nothing else.
create or replace function pgqueue.prune_pauses() returns void
language plpgsql as $$
declare
  v_policy record;
begin
  for v_policy in
    select queue, group_key, declared = '{}' and overrides = '{}' as is_empty
    from pgqueue.policy where paused_until <= now()
    limit 1000
    for update skip locked
  loop
    if v_policy.is_empty then
      delete from pgqueue.policy where queue = v_policy.queue and group_key = v_policy.group_key;
    else
      update pgqueue.policy set paused_until = null
      where queue = v_policy.queue and group_key = v_policy.group_key;
    end if;
  end loop;
end $$;
