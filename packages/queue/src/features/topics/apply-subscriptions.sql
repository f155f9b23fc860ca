-- Brings the stored subscriptions into line with what processes declare. One that no process declares
-- goes on collecting jobs, until its queue's handler runs without it:
--   at once, if that process started after the subscription was made, since it has then left the code;
--   after ten minutes otherwise, since a rollout's only new pod may be restarting beside the old ones.
-- A process whose lease is over but which is not yet marked lost keeps a subscription, and neither
-- makes nor ends one.
create or replace function pgqueue.apply_subscriptions() returns void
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
    where d.kind = 'handler' and d.name = s.queue and pgqueue.holds_lease(p)
      and (p.started_at > s.created_at or p.renewed_at > s.undeclared_at + interval '10 minutes')
  );
end $$;
