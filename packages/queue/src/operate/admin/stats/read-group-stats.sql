-- One group's QueueStats. It reads only that group's index ranges, each up to a cap, so a few ready jobs
-- are counted exactly beside millions of scheduled ones. Past the cap it estimates, as count_queues does.
-- Each `group_key > ''` repeats the predicate of a partial index, and each `order by` is that index's.
create or replace function pgqueue.read_group_stats(p_queue text, p_group text) returns json
language plpgsql stable :pinned_plans as $$
declare
  c_cap constant integer := 20001;
  c_hash constant bigint := pgqueue.hash_of(p_queue);
  c_now constant timestamptz := statement_timestamp();
  v record;
  v_dead bigint;
  v_percent real;
begin
  with recursive priorities (priority) as (
    select -32769
    union all
    select (
      select j.priority from pgqueue.job j
      where queue_hash = c_hash and gate is null and group_key > '' and j.priority > p.priority
      order by j.priority limit 1
    ) from priorities p where p.priority is not null
  ), gates (gate) as (
    select '' collate "C"
    union all
    select (
      select j.gate from pgqueue.job j
      where group_key = p_group and group_key > '' and queue_hash = c_hash and j.gate > g.gate
      order by j.gate limit 1
    ) from gates g where g.gate is not null
  ), found as (
    select lane.* from priorities p cross join lateral (
      select j as job from pgqueue.job j
      where queue_hash = c_hash and j.priority = p.priority and group_key = p_group and group_key > ''
        and gate is null and queue = p_queue
      order by run_at limit c_cap
    ) lane
    union all
    select gated.*
    from gates g, (values ('-infinity'::timestamptz, c_now), (c_now, 'infinity')) times (after, up_to)
    cross join lateral (
      select j as job from pgqueue.job j
      where group_key = p_group and group_key > '' and queue_hash = c_hash and j.gate = g.gate
        and run_at > times.after and run_at <= times.up_to
        -- With a plain `queue =`, the planner may choose job_gated, which has every group's jobs.
        and queue || '' = p_queue
      order by run_at limit c_cap
    ) gated
  )
  select
    count(*) filter (where state = 'ready') as ready,
    count(*) filter (where state = 'scheduled') as scheduled,
    count(*) filter (where state = 'blocked') as blocked,
    count(*) filter (where state in ('running', 'completed')) as running,
    min(run_at) filter (where state = 'ready' or is_in_line) as since,
    true as exact
  into v
  from (
    select (job).run_at, pgqueue.state_of(job) as state, (job).gate = 'order' and (job).ordering_key is not null as is_in_line
    from found offset 0
  ) states;

  if v.ready + v.scheduled + v.blocked + v.running >= c_cap then
    v_percent := pgqueue.sample_percent('pgqueue.job');
    -- A state may share its range with running jobs, or with the fronts of lines, so it can be cut
    -- short well below the cap.
    select
      greatest(v.ready, max(size) filter (where state = 'ready')),
      greatest(v.scheduled, max(size) filter (where state = 'scheduled')),
      greatest(v.blocked, max(size) filter (where state = 'blocked')),
      count(*) = 0 and greatest(v.ready + v.running, v.scheduled, v.blocked) < c_cap
    into v.ready, v.scheduled, v.blocked, v.exact
    from (
      select pgqueue.state_of(j) as state, pgqueue.estimate(count(*), v_percent) as size
      from pgqueue.job j tablesample system (v_percent) repeatable (0)
      where queue = p_queue and group_key = p_group
      group by 1
    ) sampled
    where size >= c_cap;
  end if;

  select count(*) into v_dead from (
    select from pgqueue.dead_job
    where group_key = p_group and group_key > '' and queue || '' = p_queue
    limit c_cap
  ) counted;
  if v_dead = c_cap then
    v_percent := pgqueue.sample_percent('pgqueue.dead_job');
    select greatest(c_cap, pgqueue.estimate(count(*), v_percent)) into v_dead
    from pgqueue.dead_job tablesample system (v_percent) repeatable (0)
    where queue = p_queue and group_key = p_group;
  end if;

  return json_build_object(
    'queue', p_queue, 'ready', v.ready, 'scheduled', v.scheduled, 'blocked', v.blocked,
    'running', v.running, 'dead', v_dead,
    'lagMs', greatest(0, 1000 * date_part('epoch', c_now - v.since))::bigint,
    'paused', pgqueue.is_paused(p_queue, p_group),
    'served', exists (select from pgqueue.leased_declaration where kind = 'handler' and name = p_queue),
    'exact', v.exact and v_dead < c_cap
  );
end $$;

-- The QueueStats of one kind, in one group or in all. No index has kinds, so it reads all of the queue's jobs.
create or replace function pgqueue.read_kind_stats(p_queue text, p_kind text, p_group text) returns json
language plpgsql stable :pinned_plans as $$
declare
  c_hash constant bigint := pgqueue.hash_of(p_queue);
  c_now constant timestamptz := statement_timestamp();
begin
  return (
    select json_build_object(
      'queue', p_queue, 'ready', count(*) filter (where state = 'ready'),
      'scheduled', count(*) filter (where state = 'scheduled'), 'blocked', count(*) filter (where state = 'blocked'),
      'running', count(*) filter (where state in ('running', 'completed')), 'dead', count(*) filter (where state = 'dead'),
      'lagMs', greatest(0, 1000 * date_part('epoch', c_now - min(run_at) filter (where state = 'ready' or is_in_line)))::bigint,
      'paused', pgqueue.is_paused(p_queue, p_group), 'served', pgqueue.is_kind_served(p_queue, p_kind), 'exact', true
    )
    from (
      -- Each of the three reads one partial index.
      select pgqueue.state_of(job) as state, run_at, group_key,
        (job).gate = 'order' and (job).ordering_key is not null as is_in_line
      from (
        select j as job, run_at, group_key, kind from pgqueue.job j
        where queue_hash = c_hash and queue = p_queue and gate is null and group_key = ''
        union all
        select j, run_at, group_key, kind from pgqueue.job j
        where queue_hash = c_hash and queue = p_queue and gate is null and group_key > ''
        union all
        select j, run_at, group_key, kind from pgqueue.job j where queue = p_queue and gate is not null
      ) live
      where kind = p_kind
      union all
      select state, run_at, group_key, false from pgqueue.dead_job where queue = p_queue and kind = p_kind
      offset 0
    ) counted
    where p_group is null or group_key = p_group
  );
end $$;
