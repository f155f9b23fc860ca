-- A queue's counts, from one snapshot. A count that reaches the cap is estimated from a sample of
-- pages instead. The sample is always of the same pages, which keeps it steady and cached.
-- Counting to the cap costs more than the sample, so it is skipped where that leaves no doubt.
create or replace function pgqueue.stats_of(
  p_queue text,
  out ready bigint, out scheduled bigint, out blocked bigint, out running bigint, out dead bigint,
  out lag_ms bigint, out paused boolean, out served boolean, out exact boolean
)
language plpgsql stable :index_plans as $$
declare
  c_cap constant integer := 20001;
  c_glance constant integer := 2000;
  v_reached integer := c_glance;
  v_dead bigint;
  v_now timestamptz := clock_timestamp();
  v_since timestamptz;
  v_percent real;
  v_sample record;
  v_looks_into_lines boolean;
begin
  select * into ready, scheduled, blocked, v_since from pgqueue.count_waiting(p_queue, v_now, c_glance);
  if c_glance in (ready, scheduled, blocked) then
    v_percent := pgqueue.sample_percent('pgqueue.job');
    -- Telling a line's first job from the rest is costly, and matters only if many await a claim.
    v_looks_into_lines := c_glance in (ready, scheduled)
      and exists (select from pgqueue.order_hint where queue = p_queue);
    select
      count(*) filter (where state = 'ready') as ready,
      count(*) filter (where state = 'scheduled') as scheduled,
      count(*) filter (where state = 'blocked') as blocked,
      min(run_at) filter (where state = 'ready') as since
    into v_sample
    from (
      select run_at,
        case when gate = 'order' and not v_looks_into_lines then 'blocked' else pgqueue.state_of(j) end as state
      from pgqueue.job j tablesample system (v_percent) repeatable (0)
      where queue = p_queue
      -- `offset 0` keeps the planner from copying the expressions above into each aggregate that uses
      -- them.
      offset 0
    ) sampled;

    if ready = c_glance and pgqueue.estimate(v_sample.ready, v_percent, c_cap) is null
      or scheduled = c_glance and pgqueue.estimate(v_sample.scheduled, v_percent, c_cap) is null
      or blocked = c_glance and pgqueue.estimate(v_sample.blocked, v_percent, c_cap) is null
    then
      v_reached := c_cap;
      select * into ready, scheduled, blocked, v_since from pgqueue.count_waiting(p_queue, v_now, c_cap);
    end if;
    if ready = v_reached then
      ready := greatest(c_cap, pgqueue.estimate(v_sample.ready, v_percent));
    end if;
    if scheduled = v_reached then
      scheduled := greatest(c_cap, pgqueue.estimate(v_sample.scheduled, v_percent));
    end if;
    if blocked = v_reached then
      -- So many parked jobs can hide the scheduled ones behind them.
      scheduled := greatest(scheduled, pgqueue.estimate(v_sample.scheduled, v_percent));
      blocked := greatest(c_cap, pgqueue.estimate(v_sample.blocked, v_percent));
    end if;
    blocked := coalesce(blocked, pgqueue.estimate(v_sample.blocked, v_percent));
    v_since := least(v_since, v_sample.since);
  end if;

  dead := pgqueue.count_dead(p_queue, c_glance);
  if dead = c_glance then
    v_percent := pgqueue.sample_percent('pgqueue.dead_job');
    select count(*) into v_dead
    from pgqueue.dead_job tablesample system (v_percent) repeatable (0)
    where queue = p_queue;
    dead := coalesce(pgqueue.estimate(v_dead, v_percent, c_cap), pgqueue.count_dead(p_queue, c_cap));
    if dead = c_cap then
      dead := greatest(c_cap, pgqueue.estimate(v_dead, v_percent));
    end if;
  end if;

  -- A job that completeWith has marked counts: if its process dies, a scaler must start one to end it.
  running := (select count(*) from pgqueue.running_jobs(p_queue) where cancelling is not true);
  exact := greatest(ready, scheduled, blocked, dead) < c_cap;
  lag_ms := greatest(0, 1000 * (date_part('epoch', v_now) - date_part('epoch', v_since)));
  paused := exists (
    select from pgqueue.policy where queue = p_queue and group_key = '' and paused_until > v_now
  );
  served := exists (select from pgqueue.leased_declaration where kind = 'handler' and name = p_queue);
end $$;
