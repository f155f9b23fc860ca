-- These queues' counts, from one snapshot. Each state is first counted as far as a glance reaches. If
-- there is more, it is estimated from a sample of pages, which all the queues share. Unless the sample
-- leaves no doubt that the state is above the cap, it is then counted up to the cap.
-- That last count is the costly one, so it is left out after `p_deadline`, unless the tables are small.
-- `exact_up_to` says which of a queue's counts are estimates: those above it. With
-- `is_blocked_sampled`, `blocked` is one too, whatever its size.
create or replace function pgqueue.count_queues(p_queues text[], p_deadline timestamptz default 'infinity')
returns table (
  queue text, ready bigint, scheduled bigint, blocked bigint, running bigint, dead bigint,
  lag_ms bigint, paused boolean, served boolean, exact boolean, exact_up_to integer, is_blocked_sampled boolean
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
    lag_ms := greatest(0, 1000 * (date_part('epoch', v_now) - date_part('epoch', v_since)));
    paused := exists (
      select from pgqueue.policy p where p.queue = count_queues.queue and group_key = '' and paused_until > v_now
    );
    served := exists (select from pgqueue.leased_declaration where kind = 'handler' and name = count_queues.queue);
    return next;
  end loop;
end $$;
