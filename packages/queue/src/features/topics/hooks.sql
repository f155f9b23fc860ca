create or replace function pgqueue.topics_on_declare() returns void
language sql as $$
  select pgqueue.apply_subscriptions()
$$;
