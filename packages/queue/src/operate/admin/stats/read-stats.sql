-- The stats of one queue, or with a null `p_queue` of all, as a JSON array of QueueStats.
create or replace function pgqueue.read_stats(p_queue text) returns json
language plpgsql stable :pinned_plans as $$
begin
  return (
    select coalesce(json_agg(stats), '[]')
    from (
      select queue, ready, scheduled, blocked, running, dead, lag_ms as "lagMs", paused, served, exact
      from pgqueue.count_queues(
        case when p_queue is null then array(select pgqueue.queue_names()) else array[p_queue] end
      )
    ) stats
  );
end $$;
