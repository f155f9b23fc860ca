-- These queues' counts, from one snapshot. Each state is first counted as far as a glance reaches. If
-- there is more, it is estimated from a sample of pages, which all the queues share. Unless the sample
-- leaves no doubt that the state is above the cap, it is then counted up to the cap.
-- That last count is the costly one, so it is left out after `p_deadline`, unless the tables are small.
-- `exact_up_to` says which of a queue's counts are estimates: those above it. With
-- `is_blocked_sampled`, `blocked` is one too, whatever its size. `ready_lag_ms` is the lag without the waits
-- behind ordering keys.
create or replace function pgqueue.count_queues(p_queues text[], p_deadline timestamptz default 'infinity')
returns table (
  queue text, ready bigint, scheduled bigint, blocked bigint, running bigint, dead bigint,
  lag_ms bigint, paused boolean, served boolean, exact boolean, exact_up_to integer, is_blocked_sampled boolean,
  ready_lag_ms bigint
)
language plpgsql stable :index_plans as $$
declare
  c_cap constant integer := 20001;
  c_glance constant integer := 2001;
  c_most_lookups constant integer := 3000;
  v_now timestamptz;
  v_since timestamptz;
  v_percent real := pgqueue.sample_percent('pgqueue.job');
  v_samples jsonb;
  v_sample record;
  v_dead_percent real := pgqueue.sample_percent('pgqueue.dead_job');
  v_dead_samples jsonb;
  v_dead_sample bigint;
  v_large text[];
  v_doubted text[];
  v_recount record;
  v_is_large boolean;
  v_has_time boolean;
  v_least integer;
begin
  foreach queue in array p_queues loop
    v_now := clock_timestamp();
    select * into ready, scheduled, blocked, v_since from pgqueue.count_waiting(queue, v_now, c_glance);
    v_is_large := c_glance in (ready, scheduled, coalesce(blocked, c_glance));
    if v_is_large and v_samples is null then
      v_samples := pgqueue.sample_waiting(p_queues, v_percent, case when p_deadline < 'infinity' then c_most_lookups end);
    end if;
    v_has_time := case
      -- Thousands of ordering keys await a claim, and a longer count would look into the line of each.
      when blocked is null then p_deadline = 'infinity'
      else clock_timestamp() < p_deadline or least(v_percent, v_dead_percent) = 100
    end;
    v_least := case when v_has_time then c_cap else c_glance end;
    exact_up_to := v_least - 1;
    is_blocked_sampled := false;

    if v_is_large then
      select * into v_sample
      from jsonb_to_record(coalesce(v_samples -> queue, '{"ready": 0, "scheduled": 0, "blocked": 0}'))
        s (ready bigint, scheduled bigint, blocked bigint, since timestamptz, is_thinned boolean);
      select
        array_agg(state),
        array_agg(state) filter (where v_has_time and pgqueue.estimate(sampled, v_percent, c_cap) is null)
      into v_large, v_doubted
      from (values
        ('ready', ready, v_sample.ready),
        ('scheduled', scheduled, v_sample.scheduled),
        ('blocked', coalesce(blocked, c_glance), v_sample.blocked)
      ) states (state, glanced, sampled)
      where glanced = c_glance;

      if v_doubted is not null then
        -- Parked jobs can hide the scheduled ones behind them, so a longer look may find more of those.
        v_doubted := v_doubted || case when 'blocked' = any (v_doubted) then '{scheduled}'::text[] end;
        select * into v_recount from pgqueue.count_waiting(queue, v_now, c_cap, v_doubted);
        v_since := least(v_since, v_recount.ready_since);
        if 'ready' = any (v_doubted) and v_recount.ready < c_cap then
          ready := v_recount.ready;
          v_large := array_remove(v_large, 'ready');
        end if;
        if 'scheduled' = any (v_doubted) and v_recount.scheduled < c_cap then
          scheduled := v_recount.scheduled;
          v_large := array_remove(v_large, 'scheduled');
        end if;
        if 'blocked' = any (v_doubted) and coalesce(v_recount.blocked, 0) < c_cap then
          blocked := v_recount.blocked;
          v_large := array_remove(v_large, 'blocked');
        end if;
      end if;

      if 'ready' = any (v_large) then
        ready := greatest(v_least, pgqueue.estimate(v_sample.ready, v_percent));
      end if;
      if 'scheduled' = any (v_large) then
        scheduled := greatest(v_least, pgqueue.estimate(v_sample.scheduled, v_percent));
      end if;
      if 'blocked' = any (v_large) and blocked is not null then
        scheduled := greatest(scheduled, pgqueue.estimate(v_sample.scheduled, v_percent));
        blocked := greatest(v_least, pgqueue.estimate(v_sample.blocked, v_percent));
      end if;
      if blocked is null then
        blocked := pgqueue.estimate(v_sample.blocked, v_percent);
        is_blocked_sampled := v_percent < 100 or v_sample.is_thinned is true;
      end if;
      v_since := least(v_since, v_sample.since);
    end if;

    dead := pgqueue.count_dead(queue, c_glance);
    if dead = c_glance then
      if v_dead_samples is null then
        select coalesce(jsonb_object_agg(name, jobs), '{}') into v_dead_samples
        from (
          select d.queue, count(*) from pgqueue.dead_job d tablesample system (v_dead_percent) repeatable (0)
          group by d.queue
        ) sampled (name, jobs);
      end if;
      v_dead_sample := v_dead_samples -> queue;
      dead := case
        when v_has_time and pgqueue.estimate(v_dead_sample, v_dead_percent, c_cap) is null
        then pgqueue.count_dead(queue, c_cap) else v_least
      end;
      if dead = v_least then
        dead := greatest(v_least, pgqueue.estimate(v_dead_sample, v_dead_percent));
      end if;
    end if;

    -- A job that completeWith has marked counts: if its process dies, a scaler must start one to end it.
    running := (select count(*) from pgqueue.running_jobs(count_queues.queue) where cancelling is not true);
    exact := greatest(ready, scheduled, blocked, dead) <= exact_up_to and not is_blocked_sampled;
    ready_lag_ms := greatest(0, 1000 * (date_part('epoch', v_now) - date_part('epoch', v_since)));
    lag_ms := greatest(ready_lag_ms, (select line.lag_ms from pgqueue.slowest_line(count_queues.queue) line));
    paused := pgqueue.is_paused(queue);
    served := exists (select from pgqueue.leased_declaration where kind = 'handler' and name = count_queues.queue);
    return next;
  end loop;
end $$;

-- Counts a queue's dead jobs, up to `p_cap`. Sorts are off for the reason that scan_dead gives.
create or replace function pgqueue.count_dead(p_queue text, p_cap integer) returns bigint
language plpgsql stable set enable_sort = off set enable_incremental_sort = off as $$
begin
  return (
    select count(*) from (
      -- With `queue =`, the planner may walk the primary key through every other queue's jobs.
      select from pgqueue.dead_job where queue between p_queue and p_queue order by queue, id limit p_cap
    ) counted
  );
end $$;

-- These queues' waiting jobs in a sample of `p_percent`, as {queue: {ready, scheduled, blocked, since, is_thinned}}.
-- The sample is always of the same pages, which keeps it steady and cached. If it has more jobs whose
-- state takes a look into their line than `p_most_lookups`, it is thinned: each of about that many
-- stands for several.
create or replace function pgqueue.sample_waiting(p_queues text[], p_percent real, p_most_lookups integer default null)
returns jsonb
language plpgsql stable as $$
declare
  -- Telling a line's first job from the rest is costly, and matters only if many await a claim.
  v_many_fronts text[] := array(
    select name from unnest(p_queues) name
    where (select count(*) from pgqueue.line_fronts(name, statement_timestamp(), 500)) = 500
  );
  v_stride integer := 1;
begin
  if p_most_lookups is not null and cardinality(v_many_fronts) > 0 then
    select 1 + count(*) / p_most_lookups into v_stride
    from pgqueue.job tablesample system (p_percent) repeatable (0)
    where gate = 'order' and queue = any (v_many_fronts);
  end if;
  return (
    select coalesce(jsonb_object_agg(queue, to_jsonb(counted)), '{}')
    from (
      select queue,
        coalesce(sum(weight) filter (where state = 'ready'), 0) as ready,
        coalesce(sum(weight) filter (where state = 'scheduled'), 0) as scheduled,
        coalesce(sum(weight) filter (where state = 'blocked'), 0) as blocked,
        min(run_at) filter (where state = 'ready') as since,
        v_stride > 1 and queue = any (v_many_fronts) as is_thinned
      from (
        select queue, run_at, weight,
          case when gate = 'order' and queue <> all (v_many_fronts) then 'blocked' else pgqueue.state_of(j) end as state
        from pgqueue.job j tablesample system (p_percent) repeatable (0)
        cross join lateral (
          select case when gate = 'order' and queue = any (v_many_fronts) then v_stride else 1 end
        ) stands_for (weight)
        -- Ids are hashed, since keys often repeat in a cycle.
        where queue = any (p_queues) and hashint8(id) % weight = 0
        -- `offset 0` keeps the planner from copying the expressions above into each aggregate that uses
        -- them.
        offset 0
      ) sampled
      group by queue
    ) counted
  );
end $$;

-- The share of a table that makes about `p_pages` pages. It goes by the file's size, because the
-- planner's row counts are stale.
create or replace function pgqueue.sample_percent(p_table regclass, p_pages integer default 1000) returns real
language sql as $$
  select least(100, 100 * p_pages * 8192.0 / greatest(1, pg_relation_size(p_table)))::real
$$;

-- The number of jobs that `p_sampled` rows in a sample of `p_percent` stand for. With `p_above`, it
-- is null unless the true number is surely above that: the sample has four standard deviations and four
-- pages more than so many jobs would give, even if they filled whole pages of 60.
create or replace function pgqueue.estimate(p_sampled bigint, p_percent real, p_above integer default null)
returns bigint
language sql immutable as $$
  select case
    when p_above is null or p_sampled > p_above * p_percent / 100 + 4 * sqrt(60 * p_above * p_percent / 100) + 4 * 60
    then (p_sampled * 100 / p_percent)::bigint
  end
$$;
