-- The newest dead jobs of one queue, or with a null `p_queue` of each, grouped by their last error's
-- pattern, as DeadGroups. The queues share a budget of rows and one of time, because a job's errors
-- can be large; each gets at least a few rows read.
create or replace function pgqueue.group_dead_jobs(p_queue text) returns json
language plpgsql stable :pinned_plans as $$
declare
  v_queues text[] := array(
    select name from pgqueue.queue_names() name
    where name = coalesce(p_queue, name)
      and (select queue from pgqueue.dead_job where queue >= name order by queue limit 1) = name
  );
  v_rows integer := greatest(20, 20000 / greatest(1, cardinality(v_queues)));
  v_time interval := interval '70 ms' / greatest(1, cardinality(v_queues));
  v_queue text;
  v_deadline timestamptz;
  v_found jsonb;
  v_oldest bigint;
  v_groups jsonb := '[]';
  v_complete boolean := true;
begin
  foreach v_queue in array v_queues loop
    v_deadline := clock_timestamp() + v_time;
    select jsonb_agg(g order by count desc) filter (where rank <= 50), min(oldest),
      v_complete and count(*) <= 50
    into v_found, v_oldest, v_complete
    from (
      select v_queue as queue, count(*), min(message) <> max(message) as varies,
        min(id) as oldest, max(id)::text as "sampleId",
        pgqueue.epoch_ms(min(ended_at)) as "firstAt", pgqueue.epoch_ms(max(ended_at)) as "lastAt",
        row_number() over (order by count(*) desc, max(id) desc) as rank
      from (
        select id, ended_at, (errors -> -1 ->> 'message') collate "C" as message,
          pgqueue.error_pattern(errors -> -1 ->> 'message') as pattern
        from (
          select id, ended_at, errors, row_number() over (order by queue desc, id desc) as position
          from pgqueue.dead_job
          where (queue, id) <= (v_queue, 9223372036854775807) and queue >= v_queue
          order by queue desc, id desc
          limit v_rows
        ) newest
        where position <= 20 or clock_timestamp() < v_deadline
        -- `offset 0` makes each row's pattern before the clock is read for the next, so that its cost
        -- counts against the time budget.
        offset 0
      ) looked_at
      group by pattern
    ) g;
    v_groups := v_groups || coalesce(v_found, '[]');
    v_complete := v_complete and not exists (
      select from pgqueue.dead_job where (queue, id) < (v_queue, v_oldest) and queue >= v_queue
    );
  end loop;

  return json_build_object(
    'complete', v_complete and jsonb_array_length(v_groups) <= 50,
    'groups', array(
      select g - 'oldest' - 'rank' || (
        select jsonb_build_object('message', errors -> -1 -> 'message', 'sampleAt', errors -> -1 -> 'at')
        from pgqueue.dead_job where id = (g ->> 'sampleId')::bigint
      )
      from jsonb_array_elements(v_groups) g
      order by g -> 'count' desc, g -> 'lastAt' desc
      limit 50
    )
  );
end $$;
