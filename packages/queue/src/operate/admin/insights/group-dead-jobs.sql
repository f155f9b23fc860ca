-- The next dead jobs of one queue, or with a null `p_queue` of each, newest first and grouped by their
-- last error's pattern, as DeadGroups. A call reads for a bounded time, because a job's errors can be
-- large, and goes on from the `next` of the one before. A group that is like one of the `p_known` jobs
-- names it, so that the caller can add up the calls without seeing the patterns, which may hold secrets.
-- Sorts are off for the reason that scan_dead gives.
create or replace function pgqueue.group_dead_jobs(
  p_queue text, p_from_queue text, p_before bigint, p_known bigint[]
) returns json
language plpgsql stable :pinned_plans set enable_sort = off set enable_incremental_sort = off as $$
declare
  c_last_id constant bigint := 9223372036854775807;
  c_deadline constant timestamptz := clock_timestamp() + interval '70 ms';
  v_first text := coalesce(p_queue, '');
  v_from text := coalesce(p_from_queue, p_queue, (select max(queue) from pgqueue.dead_job));
begin
  return (
    with looked_at as materialized (
      select queue, id, ended_at, position, (errors -> -1 ->> 'message') collate "C" as message,
        coalesce(pgqueue.error_pattern(errors -> -1 ->> 'message'), '') as pattern
      from (
        select queue, id, ended_at, errors, row_number() over (order by queue desc, id desc) as position
        from pgqueue.dead_job
        where (queue, id) < (v_from, coalesce(p_before, c_last_id)) and queue >= v_first
        order by queue desc, id desc
        limit 10000
      ) newest
      where position <= 20 or clock_timestamp() < c_deadline
    ), known as materialized (
      select queue, id, (errors -> -1 ->> 'message') collate "C" as message,
        coalesce(pgqueue.error_pattern(errors -> -1 ->> 'message'), '') as pattern
      from pgqueue.dead_job where id = any (p_known)
    ), largest as (
      select queue, pattern, count(*), min(message) as least, max(message) as greatest, max(id) as sample,
        min(ended_at) as first_at, max(ended_at) as last_at, count(*) over () as total
      from looked_at group by queue, pattern
      order by count(*) desc, max(id) desc limit 50
    )
    select json_build_object(
      'complete', not exists (select from largest where total > 50),
      'next', (
        select json_build_object('queue', l.queue, 'id', l.id::text)
        from (select queue, id from looked_at order by position desc limit 1) l
        where (
          select d.id from pgqueue.dead_job d where (d.queue, d.id) < (l.queue, l.id) and d.queue >= v_first
          order by d.queue desc, d.id desc limit 1
        ) is not null
      ),
      'groups', array(
        select json_build_object(
          'queue', g.queue, 'count', g.count, 'sampleId', g.sample::text, 'like', k.id::text,
          'encoded', pgqueue.is_encoded(g.pattern),
          'varies', not pgqueue.is_encoded(g.pattern) and coalesce(g.least <> g.greatest or g.least <> k.message, false),
          'firstAt', pgqueue.epoch_ms(g.first_at), 'lastAt', pgqueue.epoch_ms(g.last_at),
          'message', case
            when pgqueue.is_encoded(g.pattern) then '"Encoded errors, which cannot be grouped"' else s.error -> 'message'
          end,
          'sampleAt', s.error -> 'at'
        )
        from largest g
        cross join lateral (select errors -> -1 as error from pgqueue.dead_job where id = g.sample limit 1) s
        left join lateral (select * from known where (queue, pattern) = (g.queue, g.pattern) limit 1) k on true
        order by g.count desc, g.sample desc
      )
    )
  );
end $$;
