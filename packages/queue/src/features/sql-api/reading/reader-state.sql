-- What a read must know about its queue before it claims, as one row. `first_priority` and `first_at`
-- are those of its first waiting job in no group. It is written so that the planner folds it into
-- its caller.
create or replace function pgqueue.reader_state(p_queue text, p_now timestamptz)
returns table (
  has_expired boolean, has_suspect boolean, is_paused boolean, declared jsonb,
  first_priority smallint, first_at timestamptz
)
language sql stable as $$
  select
    exists (select from pgqueue.receipt where queue = p_queue and expires_at <= p_now),
    exists (
      select from pgqueue.job where queue = p_queue and gate = 'suspect' and run_at <= p_now and process_id is null
    ),
    (p.paused_until > p_now) is true, p.declared, first.priority, first.run_at
  from (select) one
  left join pgqueue.policy p on p.queue = p_queue and p.group_key = ''
  left join (
    select priority, run_at from pgqueue.job
    where queue_hash = pgqueue.hash_of(p_queue) and queue = p_queue
      and group_key = '' and gate is null and process_id is null
    order by priority, run_at
    limit 1
  ) first on true
$$;
