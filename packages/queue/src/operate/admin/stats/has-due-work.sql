-- Whether a worker of these queues has anything left to do now. An ordering key that awaits its
-- next head counts as work.
create or replace function pgqueue.has_due_work(p_queues json) returns json
language sql stable as $$
  select to_json(exists (
    select
    from (
      select queue, group_key, process_id is not null as is_running from pgqueue.job j
      where process_id is not null or pgqueue.state_of(j) = 'ready'
      union all
      select queue, '', false from pgqueue.order_hint
    ) work
    where queue in (select json_array_elements_text(p_queues))
      and (is_running or not exists (
        select from pgqueue.policy p
        where p.queue = work.queue and p.group_key in ('', work.group_key)
          and p.paused_until > statement_timestamp()
      ))
  ))
$$;
