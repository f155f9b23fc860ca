-- The subscriptions in force, by topic and queue, as a JSON array of TopicSubscription. With
-- `p_unserved` it has only those of queues for which no live process has a handler.
create or replace function pgqueue.list_subscriptions(p_unserved boolean default false) returns json
language plpgsql stable :pinned_plans as $$
begin
  return (
    with listed as materialized (
      select * from pgqueue.subscription
      where ended_at is null
        and not (p_unserved and queue in (select name from pgqueue.leased_declaration where kind = 'handler'))
    ), counted as materialized (
      select queue, served, paused, ready + scheduled + blocked as backlog
      from pgqueue.count_queues(array(select distinct queue from listed), clock_timestamp() + interval '40 ms')
    )
    select coalesce(json_agg(json_build_object(
      'queue', queue, 'topic', pattern, 'createdAt', pgqueue.epoch_ms(created_at), 'live', served,
      'paused', paused, 'backlog', backlog
    ) order by pattern, queue), '[]')
    from listed join counted using (queue)
  );
end $$;

-- The facts of topics for the database report. With `p_locked`, a table may not be read.
create or replace function pgqueue.topics_on_report(p_locked boolean) returns json
language sql stable as $$
  select json_build_object(
    'unservedSubscriptions', case when p_locked then '[]' else pgqueue.list_subscriptions(true) end
  )
$$;

-- The stored @OnJobDead methods, as a JSON array of DeathListener.
create or replace function pgqueue.list_death_listeners() returns json
language sql stable as $$
  select to_json(array(
    select json_build_object(
      'queue', queue, 'deathsOf', deaths_of,
      'live', queue in (select name from pgqueue.leased_declaration where kind = 'handler')
    )
    from pgqueue.death_listener order by queue
  ))
$$;
