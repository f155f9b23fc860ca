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
