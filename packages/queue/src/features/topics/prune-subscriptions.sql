-- Ends the subscriptions whose ten minutes in apply_subscriptions have passed while no process came or went.
create or replace function pgqueue.prune_subscriptions() returns void
language plpgsql as $$
begin
  if exists (
    select from pgqueue.subscription s
    where ended_at is null and undeclared_at < now() - interval '10 minutes'
      and exists (select from pgqueue.leased_declaration where kind = 'handler' and name = s.queue)
  ) then
    perform pgqueue.apply_subscriptions();
  end if;
end $$;
