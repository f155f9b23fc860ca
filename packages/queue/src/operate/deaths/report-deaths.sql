-- Enqueues a job for each @OnJobDead method that listens for those of these jobs that have just died.
-- The listeners are stored, so their services need not be running.
create or replace function pgqueue.report_deaths(p_ids bigint[]) returns void
language plpgsql as $$
declare
  v_report record;
begin
  if not exists (select from pgqueue.death_listener) then
    return;
  end if;
  for v_report in
    select dead.id, listener.queue, jsonb_strip_nulls(jsonb_build_object(
      'group_key', nullif(dead.group_key, ''), 'meta', dead.meta - '$topic', 'tags', dead.tags
    )) as options
    from pgqueue.dead_job dead
    cross join lateral (
      select queue from pgqueue.death_listener
      -- When a listener's own job dies, only the listeners for '*' hear of it, and nobody hears of theirs.
      where deaths_of = any (case (select deaths_of = '*' from pgqueue.death_listener where queue = dead.queue)
        when true then '{}' when false then array['*'] else array[dead.queue, '*']
      end)
      -- This keeps the planner from starting with the listeners and reading their queues' dead jobs.
      offset 0
    ) listener
    where dead.id = any (p_ids)
    order by dead.id
  loop
    perform pgqueue.enqueue_many(
      v_report.queue, json_build_array(pgqueue.get_job(v_report.id)), jsonb_build_array(v_report.options), ''
    );
  end loop;
end $$;
