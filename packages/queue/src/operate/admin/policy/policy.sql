-- Changes the rules of a queue (`p_group` is '') or of one of its groups. `p_change` is one of:
--   {pauseMs}  pauses for at least so long, for ever if it is null, and resumes if it is 0
--   {limits}   sets these over the earlier ones, or with null forgets all that were set
--   {forget}   forgets the one limit of this name
-- It returns false, and changes nothing, if they no longer have `p_stamp`.
create or replace function pgqueue.set_policy(p_queue text, p_group text, p_change jsonb, p_stamp text default null)
returns json
language plpgsql :pinned_plans as $$
declare
  v_now timestamptz := clock_timestamp();
  v_limits jsonb;
  v_is_stale boolean;
begin
  -- The update locks the row, so that nobody tidies it away before the next statement.
  insert into pgqueue.policy (queue, group_key) values (p_queue, p_group)
  on conflict (queue, group_key) do update set queue = excluded.queue;
  v_is_stale := coalesce(p_stamp <> pgqueue.policy_stamp(p_queue, p_group), false);

  select jsonb_object_agg(given.key, case when given.key like '%Limit' and given.value <> 'null'
    then pgqueue.with_windows((whole.limits || own.overrides) -> given.key, given.value)
    else given.value
  end)
  into v_limits
  from jsonb_each(nullif(p_change -> 'limits', 'null')) given
  join pgqueue.policy own on own.queue = p_queue and own.group_key = p_group
  cross join lateral (select coalesce((select limits from pgqueue.queue_limits(p_queue)), '{}') as limits) whole;

  update pgqueue.policy set
    paused_until = case
      when not p_change ? 'pauseMs' then paused_until
      when p_change -> 'pauseMs' = 'null' then 'infinity'
      when p_change -> 'pauseMs' = '0' then null
      else greatest(paused_until, v_now + (p_change -> 'pauseMs')::bigint * interval '1 ms')
    end,
    overrides = case when p_change -> 'limits' = 'null' then '{}'
      else (overrides - coalesce(p_change ->> 'forget', '')) || coalesce(v_limits, '{}') end
  where queue = p_queue and group_key = p_group and not v_is_stale;

  delete from pgqueue.policy
  where queue = p_queue and group_key = p_group
    and declared = '{}' and overrides = '{}' and (paused_until > v_now) is not true;
  if v_is_stale then
    return 'false';
  end if;
  perform pgqueue.share_windows(p_queue, v_limits);
  if p_group <> '' then
    insert into pgqueue.lane_hint (queue, changed) values (p_queue, p_group);
  end if;
  perform pgqueue.wake(p_queue, v_now);
  return 'true';
end $$;

-- A short text that changes with the pause and the limits of a queue (`p_group` is '') or of a group in it.
-- A group with no rules of its own has the stamp of its queue.
create or replace function pgqueue.policy_stamp(p_queue text, p_group text) returns text
language sql stable as $$
  select to_hex(hashtext(coalesce(string_agg(row(group_key, pause, limits, overrides)::text, '' order by group_key), '')))
  from (
    select group_key, coalesce(declared -> 'limits', '{}') as limits, overrides,
      case when paused_until > now() then date_part('epoch', paused_until) end as pause
    from pgqueue.policy where queue = p_queue and group_key in ('', p_group)
  ) rules
  where pause is not null or limits <> '{}' or overrides <> '{}'
$$;

-- Whether a queue is paused, or this group of it.
create or replace function pgqueue.is_paused(p_queue text, p_group text default '') returns boolean
language plpgsql stable as $$
begin
  return exists (
    select from pgqueue.policy where queue = p_queue and group_key in ('', p_group) and paused_until > statement_timestamp()
  );
end $$;

-- Whether a live process has a handler for a queue's jobs of this kind, or with null for those with none.
create or replace function pgqueue.is_kind_served(p_queue text, p_kind text) returns boolean
language sql stable as $$
  select exists (
    select from pgqueue.declaration d join pgqueue.process p on d.id = any (p.declaration_ids)
    where d.kind = 'handler' and d.name = p_queue and pgqueue.holds_lease(p) and pgqueue.has_kind(d.definition -> 'kinds', p_kind)
  )
$$;

-- In words, what would keep a due job from ever starting, or null.
create or replace function pgqueue.obstacle_to(p_queue text, p_group text, p_kind text) returns text
language sql stable as $$
  select case
    when pgqueue.is_paused(p_queue) then 'the queue is paused'
    when pgqueue.is_paused(p_queue, p_group) then 'the group is paused'
    when p_queue not in (select name from pgqueue.leased_declaration where kind = 'handler') then 'the queue has no worker'
    when p_kind is not null and not pgqueue.is_kind_served(p_queue, p_kind) then 'no worker takes its kind'
  end
$$;

-- A rate limit after a change to some of its windows, so that lowering one never drops another, or a name.
-- A given window takes the place of the one with its `per`, or of the only one if it is given alone, and
-- keeps that one's name. Under another name it is a window more. A null `max` removes the window, and a
-- null `name` its name.
create or replace function pgqueue.with_windows(p_rate jsonb, p_given jsonb) returns jsonb
language plpgsql immutable as $$
declare
  v_windows jsonb := '[]' || coalesce(nullif(p_rate, 'null'), '[]');
  v_is_swap boolean := jsonb_array_length(v_windows) = 1 and (p_given ->> 'max') is not null;
  v_changed integer[] := '{}';
  v_given jsonb;
  v_at integer;
begin
  for v_given in select jsonb_array_elements('[]' || p_given) loop
    select position - 1 into v_at
    from jsonb_array_elements(v_windows) with ordinality w (old, position)
    where (v_is_swap or old -> 'per' = v_given -> 'per') and (old ->> 'name' <> v_given ->> 'name') is not true
      and position - 1 <> all (v_changed)
    order by old ->> 'name' is distinct from v_given ->> 'name', position
    limit 1;
    v_at := coalesce(v_at, jsonb_array_length(v_windows));
    v_windows := jsonb_set(v_windows, array[v_at::text], coalesce(v_windows -> v_at, '{}') || v_given);
    v_changed := v_changed || v_at;
  end loop;

  v_windows := jsonb_path_query_array(jsonb_strip_nulls(v_windows), '$[*] ? (exists (@.max))');
  return case jsonb_array_length(v_windows) when 0 then 'null' when 1 then v_windows -> 0 else v_windows end;
end $$;

-- Waits for the claims under way, which may have read their queue's rules before a change. Each
-- holds its process's lock from before that read; this only looks, so it holds up no one.
-- A claim that outlasts its own lock timeout has taken its jobs, and is stuck sending them.
create or replace function pgqueue.await_claims() returns void
language plpgsql as $$
declare
  c_deadline constant timestamptz := clock_timestamp() + interval '6 s';
  v_claims text[];
begin
  loop
    v_claims := array(
      select virtualtransaction from pg_locks
      where locktype = 'advisory' and mode = 'ShareLock' and granted
        and database = (select oid from pg_database where datname = current_database())
        and (classid, objsubid) = (hashtext('pgqueue:process')::oid, 2)
        and (v_claims is null or virtualtransaction = any (v_claims))
    );
    exit when v_claims = '{}' or clock_timestamp() > c_deadline;
    perform pg_sleep(0.005);
  end loop;
end $$;

-- A queue's rules, and those of its first thousand groups that have their own, or only of `p_group`, as a QueuePolicy.
create or replace function pgqueue.get_policy(p_queue text, p_group text default null) returns json
language plpgsql stable :pinned_plans as $$
begin
  return (
    select json_build_object(
      'paused', coalesce(p.paused_until > now(), false),
      'pausedUntil', case when p.paused_until > now() then pgqueue.epoch_ms(p.paused_until) end,
      'declared', coalesce(p.declared -> 'limits', '{}'),
      'overrides', coalesce(p.overrides, '{}'),
      'stamp', pgqueue.policy_stamp(p_queue, ''),
      'groups', array(
        select json_build_object(
          'group', g.group_key,
          'paused', coalesce(g.paused_until > now(), false),
          'pausedUntil', case when g.paused_until > now() then pgqueue.epoch_ms(g.paused_until) end,
          'overrides', g.overrides, 'stamp', pgqueue.policy_stamp(p_queue, g.group_key)
        )
        from pgqueue.policy g
        where g.queue = p_queue and g.group_key > '' and g.group_key = coalesce(p_group, g.group_key)
          and (g.paused_until > now() or g.overrides <> '{}')
        order by g.group_key
        limit 1000
      )
    )
    from (select) one_row
    left join pgqueue.policy p on p.queue = p_queue and p.group_key = ''
  );
end $$;
