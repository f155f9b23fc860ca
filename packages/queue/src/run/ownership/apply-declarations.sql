-- Puts what live processes declare into force. Runs whenever a process comes or goes.
-- A queue whose last handler has gone keeps its rules, for those who read it through SQL.
create or replace function pgqueue.apply_declarations() returns void
language plpgsql as $$
declare
  v_queue text;
  v_limits jsonb;
begin
  perform pg_advisory_xact_lock(hashtext('pgqueue:declarations'), 0);
  for v_queue, v_limits in
    insert into pgqueue.policy as p (queue, group_key, declared)
    select name, '', definition from pgqueue.live_declaration where kind = 'handler'
    on conflict (queue, group_key) do update set declared = excluded.declared
      where p.declared <> excluded.declared
    returning queue, declared -> 'limits'
  loop
    perform pgqueue.share_windows(v_queue, v_limits), pgqueue.wake(v_queue, clock_timestamp());
  end loop;
  perform pgqueue.apply_subscriptions();
end $$;
