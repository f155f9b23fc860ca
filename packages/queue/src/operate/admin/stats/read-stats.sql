-- The stats of one queue, or with a null `p_queue` of all, as a JSON array of QueueStats.
create or replace function pgqueue.read_stats(p_queue text) returns json
language plpgsql stable :pinned_plans as $$
begin
  return (
    select coalesce(json_agg(stats), '[]')
    from (
      select
        q.queue, s.ready, s.scheduled, s.blocked, s.running, s.dead, s.lag_ms as "lagMs",
        s.paused, s.served, s.exact
      from unnest(
        case when p_queue is null then array(select pgqueue.queue_names()) else array[p_queue] end
      ) q (queue)
      cross join lateral pgqueue.stats_of(q.queue) s
    ) stats
  );
end $$;
