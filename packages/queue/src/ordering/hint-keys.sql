-- Notes that ordering keys may need a new head, and wakes their queues. The arrays run in parallel.
create or replace function pgqueue.hint_keys(p_queues text[], p_groups text[], p_keys text[])
returns void
language plpgsql as $$
declare
  v_queue text;
begin
  for v_queue in
    insert into pgqueue.order_hint (queue, group_keys, ordering_keys)
    select queue, array_agg(group_key), array_agg(ordering_key)
    from unnest(p_queues, p_groups, p_keys) k (queue, group_key, ordering_key)
    group by queue
    returning queue
  loop
    perform pgqueue.wake(v_queue, clock_timestamp());
  end loop;
end $$;
