-- The stats of one queue, or with a null `p_queue` of all, with what their counts do not show, as a JSON
-- array of SurveyedStats. With `p_is_quick`, for a page that must answer at once, it estimates more.
create or replace function pgqueue.survey_queues(p_queue text default null, p_is_quick boolean default true) returns json
language plpgsql stable :pinned_plans as $$
declare
  c_most constant integer := 10000;
begin
  return (
    with held as materialized (
      select queue, count(*) from (select queue from pgqueue.held_jobs() limit c_most) some_held group by queue
    ), orphans as materialized (
      -- Only a live process rescues them, so they stay running for as long as there is none.
      select j.queue, count(*) from pgqueue.process p, pgqueue.owned_jobs(p.id) j
      where not pgqueue.holds_lease(p) and j.cancelling is not true
      group by j.queue
    )
    select coalesce(json_agg(stats), '[]')
    from (
      select
        queue, ready, scheduled, blocked, running, dead, lag_ms as "lagMs", paused, served, exact,
        exact_up_to as "exactUpTo", is_blocked_sampled as "isBlockedSampled", ready_lag_ms as "readyLagMs",
        pgqueue.policy_stamp(queue, '') as stamp,
        coalesce((select count from held where queue = q.queue), 0) as held,
        coalesce((select count from orphans where queue = q.queue), 0) as orphaned,
        (
          select json_build_object(
            'orderingKey', ordering_key, 'group', nullif(group_key, ''), 'lagMs', slowest.lag_ms,
            'jobs', (select count(*) - 1 from (select from pgqueue.job where line = slowest.line limit c_most) in_line)
          )
          from pgqueue.slowest_line(q.queue) slowest
        ) as "slowestLine"
      from pgqueue.count_queues(
        case when p_queue is null then array(select pgqueue.queue_names()) else array[p_queue] end,
        case when p_is_quick then clock_timestamp() + interval '50 ms' else 'infinity' end
      ) q
    ) stats
  );
end $$;

-- The locks, limits and groups' pauses that keep each of these queues from starting jobs, as {queue: Restraints}.
-- It looks at the first few hundred groups that run jobs, have rules of their own or wait for a rate limit.
create or replace function pgqueue.list_restraints(p_queues text[]) returns json
language plpgsql stable :pinned_plans as $$
declare
  c_most_groups constant integer := 200;
  c_now constant timestamptz := statement_timestamp();
  -- A rate limit that is in full use has room for a moment whenever a start leaves its window.
  c_just_now constant timestamptz := c_now - interval '250 ms';
begin
  return (
    select coalesce(json_object_agg(q.queue, json_build_object(
      -- A process that is killed loses its session's lock at once, and its lease only later.
      'areWorkersSilent', not exists (
        select from pgqueue.process p join pgqueue.declaration d on d.id = any (p.declaration_ids)
        where d.kind = 'handler' and d.name = q.queue and not p.lost and p.renewed_at > c_now - p.lease_ms * interval '0.5 ms' and (
          p.lock_server is distinct from pg_postmaster_start_time() or p.id::oid in (
            select objid from pg_locks
            where locktype = 'advisory' and (classid, objsubid) = (hashtext('pgqueue:session')::oid, 2)
              and database = (select oid from pg_database where datname = current_database())
          )
        )
      ),
      'unservedKinds', array(
        select kind from (select distinct kind from pgqueue.scan_lanes(q.queue, '{ready}', null, null, 200) offset 0) first_kinds
        where not pgqueue.is_kind_served(q.queue, kind)
        order by kind
      ),
      -- A row's `xmax` is the transaction that has locked it. A claim's own lock is over in a moment.
      'lockedBy', (
        select locks.pid from pg_locks locks left join pg_stat_activity session using (pid)
        where locks.locktype = 'transactionid' and locks.granted
          and (session.xact_start < c_now - interval '1 s' or session.state = 'idle in transaction' or session.state is null)
          and locks.transactionid = any (array(
            select xmax from pgqueue.job where id = any (array(select id from pgqueue.scan_lanes(q.queue, '{ready}', null, null, 1)))
          ))
        limit 1
      ),
      'concurrency', case when busy.total >= l.concurrency then l.concurrency end,
      'isRateUsedUp', l.rate is not null and whole.retry_at is not null,
      'groups', array(
        select json_build_object(
          'group', g.name, 'paused', coalesce(own.paused_until > c_now, false),
          'lagMs', pgqueue.epoch_ms(c_now) - pgqueue.epoch_ms(front.since)
        )
        from (
          (select json_object_keys(busy.by_group) collate "C" limit c_most_groups)
          union (
            select group_key from pgqueue.policy
            where queue = q.queue and group_key > '' and (paused_until > c_now or overrides <> '{}')
            limit c_most_groups
          ) union (
            select group_key from pgqueue.lane
            where queue_hash = pgqueue.hash_of(q.queue) and wake_at > c_just_now
            order by wake_at limit c_most_groups
          )
        ) g (name)
        cross join lateral pgqueue.limits_of(q.queue, g.name, rules.limits) own
        cross join lateral pgqueue.room(q.queue, g.name, rules.limits, (busy.by_group ->> g.name)::integer, c_just_now) room
        cross join lateral (
          select min(first.run_at) as since from unnest(lanes.priorities) p (priority)
          cross join lateral (
            select run_at from pgqueue.job
            where queue_hash = pgqueue.hash_of(q.queue) and priority = p.priority and group_key = g.name
              and group_key > '' and gate is null and process_id is null
            order by run_at limit 1
          ) first
        ) front
        where room.allowance <= 0 and front.since is not null
        order by front.since, g.name
      )
    )), '{}')
    from unnest(p_queues) q (queue)
    cross join lateral pgqueue.queue_limits(q.queue) rules
    cross join lateral pgqueue.limits_of(q.queue, '', rules.limits) l
    cross join lateral pgqueue.room(q.queue, '', rules.limits, 0, c_just_now) whole
    cross join lateral (select array_agg(distinct priority) as priorities from pgqueue.lane_fronts(q.queue)) lanes
    cross join lateral (
      select sum(jobs) as total, json_object_agg(group_key, jobs) filter (where group_key > '') as by_group
      from (select group_key, count(*) as jobs from pgqueue.running_jobs(q.queue) group by group_key) running
    ) busy
  );
end $$;
