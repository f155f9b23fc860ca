-- What a read must know about its queue before it claims, as one row. It is written so that the
-- planner folds it into its caller.
create or replace function pgqueue.reader_state(p_queue text, p_now timestamptz)
returns table (has_expired boolean, is_paused boolean, is_first_due boolean, has_suspect boolean, declared jsonb)
language sql stable as $$
  select
    exists (select from pgqueue.receipt where queue = p_queue and expires_at <= p_now),
    (p.paused_until > p_now) is true,
    (p_now >= (
      select run_at from pgqueue.job
      where queue_hash = pgqueue.hash_of(p_queue) and queue = p_queue
        and group_key = '' and gate is null and process_id is null
      order by priority, run_at
      limit 1
    )) is true,
    exists (
      select from pgqueue.job where queue = p_queue and gate = 'suspect' and run_at <= p_now and process_id is null
    ),
    p.declared
  from (select) one
  left join pgqueue.policy p on p.queue = p_queue and p.group_key = ''
$$;
