-- Adds a process's tallies (see history-recorder.ts) to the history, and prunes what is too old.
create or replace function pgqueue.record_history(p_tallies json) returns void
language plpgsql :pinned_plans as $$
begin
  insert into pgqueue.history as h
    (seconds, starts_at, queue, completed, retried, dead, attempts, wait_ms, longest_wait_ms, run_ms)
  select
    size.seconds, to_timestamp(t.second - t.second % size.seconds), name.queue,
    sum(t.completed), sum(t.retried), sum(t.dead), sum(t.attempts),
    sum(t."waitMs"), max(t."longestWaitMs"), sum(t."runMs")
  from json_to_recordset(p_tallies) t (
    queue text, second bigint, completed bigint, retried bigint, dead bigint, attempts bigint,
    "waitMs" float8, "longestWaitMs" float8, "runMs" float8
  )
  cross join (values (10), (60)) size (seconds)
  cross join lateral (values (t.queue), ('')) name (queue)
  group by 1, 2, 3
  -- All processes lock rows in one order, so they cannot deadlock.
  order by 1, 2, 3
  on conflict (seconds, starts_at, queue) do update set
    completed = h.completed + excluded.completed,
    retried = h.retried + excluded.retried,
    dead = h.dead + excluded.dead,
    attempts = h.attempts + excluded.attempts,
    wait_ms = h.wait_ms + excluded.wait_ms,
    longest_wait_ms = greatest(h.longest_wait_ms, excluded.longest_wait_ms),
    run_ms = h.run_ms + excluded.run_ms;

  delete from pgqueue.history where ctid = any (array(
    select old.ctid
    from (values (10, interval '15 minutes'), (60, interval '25 hours')) size (seconds, kept)
    cross join lateral (
      select ctid from pgqueue.history
      where seconds = size.seconds and starts_at < now() - size.kept
      limit 5000
      for update skip locked
    ) old
  ));
end $$;
