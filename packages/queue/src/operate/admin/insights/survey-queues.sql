-- Every queue's stats for a page that must answer at once, as a JSON array of SurveyedStats.
create or replace function pgqueue.survey_queues() returns json
language plpgsql stable :pinned_plans as $$
begin
  return (
    select coalesce(json_agg(stats), '[]')
    from (
      select
        queue, ready, scheduled, blocked, running, dead, lag_ms as "lagMs", paused, served, exact,
        exact_up_to as "exactUpTo", is_blocked_sampled as "isBlockedSampled"
      from pgqueue.count_queues(array(select pgqueue.queue_names()), clock_timestamp() + interval '50 ms')
    ) stats
  );
end $$;
