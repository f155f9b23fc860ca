-- Puts a list of StoredSubscription into force. One that ended within the last day keeps its age.
create or replace function pgqueue.store_subscriptions(p_subscriptions jsonb) returns void
language plpgsql set lock_timeout = '5s' as $$
begin
  perform pg_advisory_xact_lock(hashtext('pgqueue:declarations'), 0);
  insert into pgqueue.subscription as s (pattern, queue, regex)
  select distinct on (pattern, queue) pattern, queue, regex
  from jsonb_to_recordset(p_subscriptions) given (pattern text, queue text, regex text)
  on conflict (pattern, queue) do update set
    created_at = case when s.ended_at < now() - interval '1 day' then excluded.created_at else s.created_at end,
    undeclared_at = null,
    ended_at = null
  where s.undeclared_at is not null;
end $$;

-- Brings the stored subscriptions into line with what processes declare. One that no process declares
-- goes on collecting jobs, until its queue's handler runs without it:
--   at once, if that process started after the subscription was made, since it has then left the code;
--   after ten minutes otherwise, since a rollout's only new pod may be restarting beside the old ones.
-- A process whose lease is over but which is not yet marked lost keeps a subscription, and neither
-- makes nor ends one.
create or replace function pgqueue.topics_on_declare() returns void
language plpgsql as $$
begin
  perform pg_advisory_xact_lock(hashtext('pgqueue:declarations'), 0);
  perform pgqueue.store_subscriptions(jsonb_agg(definition))
  from pgqueue.leased_declaration where kind = 'subscription';

  update pgqueue.subscription s set undeclared_at = clock_timestamp()
  where undeclared_at is null and (pattern, queue) not in (
    select definition ->> 'pattern', definition ->> 'queue'
    from pgqueue.live_declaration where kind = 'subscription'
  );

  update pgqueue.subscription s set ended_at = clock_timestamp()
  where undeclared_at is not null and ended_at is null and exists (
    select from pgqueue.declaration d
    join pgqueue.process p on d.id = any (p.declaration_ids)
    where d.kind = 'handler' and d.name = s.queue and pgqueue.has_kind(d.definition -> 'kinds', null)
      and pgqueue.holds_lease(p)
      and (p.started_at > s.created_at or p.renewed_at > s.undeclared_at + interval '10 minutes')
  );
end $$;

-- Ends the subscriptions whose ten minutes in topics_on_declare have passed while no process came or went.
create or replace function pgqueue.prune_subscriptions() returns void
language plpgsql as $$
begin
  if exists (
    select from pgqueue.subscription s
    where ended_at is null and undeclared_at < now() - interval '10 minutes'
      and exists (select from pgqueue.leased_declaration where kind = 'handler' and name = s.queue)
  ) then
    perform pgqueue.topics_on_declare();
  end if;
end $$;

-- Removes a subscription, and returns whether there was one. Returns null if a live process declares
-- it, since that process would put it back.
create or replace function pgqueue.remove_subscription(p_queue text, p_pattern text) returns json
language plpgsql :pinned_plans as $$
begin
  perform pg_advisory_xact_lock(hashtext('pgqueue:declarations'), 0);
  if exists (
    select from pgqueue.leased_declaration
    where kind = 'subscription' and definition ->> 'queue' = p_queue and definition ->> 'pattern' = p_pattern
  ) then
    return null;
  end if;
  delete from pgqueue.subscription where pattern = p_pattern and queue = p_queue and ended_at is null;
  return to_json(found);
end $$;
