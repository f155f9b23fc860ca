-- What holds for concurrency limits; see check.sql.

-- A count that includes jobs from before the limit is rough, and is made again within a second.
create or replace function pgqueue.broken_running_count_fits()
returns table (job_id bigint, detail text, advice text)
language sql stable as $$
  select null::bigint, format('The queue "%s" counts %s running jobs, and has %s.', queue, counted, running),
    'Its concurrency limit is off by the difference until its workers count again, which they do every few minutes.'
  from (
    select s.queue,
      s.running_total - (select coalesce(sum(cardinality(stopped)), 0) from pgqueue.lane_hint h where h.queue = s.queue) as counted,
      (select count(*) from pgqueue.running_jobs(s.queue) j where j.counted) as running
    from pgqueue.queue_state s
    where s.recount_at > clock_timestamp() + interval '1 s'
  ) counts
  where counted <> running
$$;
