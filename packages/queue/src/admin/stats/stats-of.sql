-- A queue's counts, from one snapshot. A count that reaches the cap is estimated from a sample of
-- pages instead. The sample is always of the same pages, which keeps it steady and cached.
create or replace function pgqueue.stats_of(
  p_queue text,
  out ready bigint, out scheduled bigint, out blocked bigint, out running bigint, out dead bigint,
  out lag_ms bigint, out paused boolean, out served boolean, out exact boolean
)
language plpgsql stable :index_plans as $$
declare
  c_cap constant integer := 20001;
  v_now timestamptz := clock_timestamp();
  v_since timestamptz;
  v_percent real;
  v_sample record;
begin
  select * into ready, scheduled, blocked, v_since from pgqueue.count_waiting(p_queue, v_now, c_cap);
  running := (select count(*) from pgqueue.running_jobs(p_queue) where cancelling is not true);
  dead := (
    select count(*) from (
      -- With `queue =`, the planner may walk the primary key through every other queue's jobs.
      select from pgqueue.dead_job where queue between p_queue and p_queue order by queue, id limit c_cap
    ) counted
  );
  exact := greatest(ready, scheduled, blocked, dead) < c_cap;

  if c_cap in (ready, scheduled, blocked) then
    v_percent := pgqueue.sample_percent('pgqueue.job');
    select
      count(*) filter (where state = 'ready') * 100 / v_percent as ready,
      count(*) filter (where state = 'scheduled') * 100 / v_percent as scheduled,
      count(*) filter (where state = 'blocked') * 100 / v_percent as blocked,
      min(run_at) filter (where state = 'ready') as since
    into v_sample
    from (
      select pgqueue.state_of(j) as state, run_at
      from pgqueue.job j tablesample system (v_percent) repeatable (0)
      where queue = p_queue
      offset 0
    ) sampled;
    ready := greatest(ready, case ready when c_cap then v_sample.ready end);
    scheduled := greatest(scheduled, case scheduled when c_cap then v_sample.scheduled end);
    blocked := greatest(blocked, case blocked when c_cap then v_sample.blocked end);
    v_since := least(v_since, v_sample.since);
  end if;
  if dead = c_cap then
    v_percent := pgqueue.sample_percent('pgqueue.dead_job');
    select greatest(c_cap, count(*) * 100 / v_percent) into dead
    from pgqueue.dead_job tablesample system (v_percent) repeatable (0)
    where queue = p_queue;
  end if;

  lag_ms := greatest(0, 1000 * (date_part('epoch', v_now) - date_part('epoch', v_since)));
  paused := exists (
    select from pgqueue.policy where queue = p_queue and group_key = '' and paused_until > v_now
  );
  served := exists (select from pgqueue.live_declaration where kind = 'handler' and name = p_queue);
end $$;
