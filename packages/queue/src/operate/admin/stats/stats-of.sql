-- One queue's row of queue_stats.
create or replace function pgqueue.stats_of(
  p_queue text,
  out ready bigint, out scheduled bigint, out blocked bigint, out running bigint, out dead bigint,
  out lag_ms bigint, out paused boolean, out served boolean, out exact boolean
)
language plpgsql stable as $$
begin
  select s.ready, s.scheduled, s.blocked, s.running, s.dead, s.lag_ms, s.paused, s.served, s.exact
  into ready, scheduled, blocked, running, dead, lag_ms, paused, served, exact
  from pgqueue.count_queues(array[p_queue]) s;
end $$;
