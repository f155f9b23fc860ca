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

-- A job that becomes the head of its line counts as due from then on, so no attempt's tally has its wait
-- in that line. This adds the wait of the oldest job that is still in one to its queue's longest wait.
create or replace function pgqueue.record_line_waits() returns void
language plpgsql as $$
begin
  perform pgqueue.record_history(json_agg(json_build_object(
    'queue', served.name, 'second', pgqueue.epoch_ms(now()) / 1000, 'longestWaitMs', slowest.lag_ms,
    'completed', 0, 'retried', 0, 'dead', 0, 'attempts', 0, 'waitMs', 0, 'runMs', 0
  )))
  from (select distinct name from pgqueue.leased_declaration where kind = 'handler') served,
    pgqueue.slowest_line(served.name) slowest
  where slowest.lag_ms >= 1000
  having count(*) > 0;
end $$;

-- The last `p_points` spans of `p_step` seconds, as a History. An empty `p_queue` means all queues.
create or replace function pgqueue.read_history(p_queue text, p_step integer, p_points integer)
returns json
language plpgsql stable :pinned_plans as $$
declare
  c_seconds constant integer := least(p_step, 60);
  c_last constant bigint := pgqueue.epoch_ms(now()) / 1000 / p_step * p_step;
begin
  return json_build_object(
    'now', pgqueue.epoch_ms(now()),
    'stepMs', p_step * 1000,
    'points', array(
      select json_build_object(
        'at', bucket.second / p_step * p_step * 1000,
        'completed', coalesce(sum(h.completed), 0),
        'retried', coalesce(sum(h.retried), 0),
        'dead', coalesce(sum(h.dead), 0),
        'meanWaitMs', sum(h.wait_ms) / nullif(sum(h.attempts), 0),
        'longestWaitMs', max(h.longest_wait_ms),
        'meanRunMs', sum(h.run_ms) / nullif(sum(h.attempts), 0)
      )
      from generate_series(c_last - (p_points - 1) * p_step, c_last + p_step - 1, c_seconds) bucket (second)
      left join lateral (
        select * from pgqueue.history
        where seconds = c_seconds and starts_at = to_timestamp(bucket.second) and queue = p_queue
        -- `offset 0` keeps this one index look-up for each bucket, instead of a join with the whole
        -- history.
        offset 0
      ) h on true
      group by bucket.second / p_step
      order by bucket.second / p_step
    )
  );
end $$;

-- The last five minutes of each queue that did anything in them, as a JSON array of Activity.
-- The newest bucket is one that every process has had time to add to.
create or replace function pgqueue.read_activity() returns json
language plpgsql stable :pinned_plans as $$
declare
  c_last constant timestamptz := to_timestamp((pgqueue.epoch_ms(now()) / 1000 - 14) / 10 * 10);
  c_first constant timestamptz := c_last - interval '290 seconds';
begin
  return to_json(array(
    select json_build_object(
      'queue', queue,
      'completed', json_object_agg(date_part('epoch', starts_at - c_first)::integer / 10, completed),
      'failed', sum(retried + dead)
    )
    from pgqueue.history
    where seconds = 10 and starts_at between c_first and c_last and queue <> ''
    group by queue
  ));
end $$;
