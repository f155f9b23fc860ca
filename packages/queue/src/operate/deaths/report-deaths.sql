-- Enqueues a job for each @OnJobDead method that listens for these jobs, which have just died. Such a
-- method's queue has `deathsOf` in its stored declaration, so its service need not be running.
create or replace function pgqueue.report_deaths(p_ids bigint[]) returns void
language plpgsql as $$
declare
  v_report record;
begin
  if not exists (select from pgqueue.policy where declared ->> 'deathsOf' is not null) then
    return;
  end if;
  for v_report in
    select dead.id, listener.queue, jsonb_strip_nulls(jsonb_build_object(
      'group_key', nullif(dead.group_key, ''), 'meta', dead.meta, 'tags', dead.tags
    )) as options
    from pgqueue.dead_job dead
    left join lateral (
      select declared ->> 'deathsOf' as deaths_of from pgqueue.policy where queue = dead.queue and group_key = '' offset 0
    ) own on true
    cross join lateral (
      -- When one of these jobs dies in turn, only the methods for '*' hear of it, and nobody hears of theirs.
      select queue from pgqueue.policy
      where declared ->> 'deathsOf' = any (case
        when own.deaths_of is null then array[dead.queue, '*']
        when own.deaths_of <> '*' then array['*']
      end)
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
