-- A queue's rules, and those of its first thousand groups that have their own, as a QueuePolicy.
create or replace function pgqueue.get_policy(p_queue text) returns json
language plpgsql stable :pinned_plans as $$
begin
  return (
    select json_build_object(
      'paused', coalesce(p.paused_until > now(), false),
      'pausedUntil', case when p.paused_until > now() then pgqueue.epoch_ms(p.paused_until) end,
      'declared', coalesce(p.declared -> 'limits', '{}'),
      'overrides', coalesce(p.overrides, '{}'),
      'groups', array(
        select json_build_object(
          'group', g.group_key,
          'paused', coalesce(g.paused_until > now(), false),
          'pausedUntil', case when g.paused_until > now() then pgqueue.epoch_ms(g.paused_until) end,
          'overrides', g.overrides
        )
        from pgqueue.policy g
        where g.queue = p_queue and g.group_key > '' and (g.paused_until > now() or g.overrides <> '{}')
        order by g.group_key
        limit 1000
      )
    )
    from (select) one_row
    left join pgqueue.policy p on p.queue = p_queue and p.group_key = ''
  );
end $$;
