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
        'meanWaitMs', sum(h.wait_ms) / sum(h.attempts),
        'longestWaitMs', max(h.longest_wait_ms),
        'meanRunMs', sum(h.run_ms) / sum(h.attempts)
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
