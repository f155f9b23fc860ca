-- Retries, cancels, deletes or erases those of `p_ids` that are, once locked, in one of `p_states`.
-- Returns {changed: a count, refused: {id: reason}, busy: ids to ask for again, one at a time}.
--
-- `p_stamps` maps an id to the stamp that its job must still have. `p_is_later_chunk` says that an earlier
-- chunk of this action may have cancelled some of the jobs, which still count. `p_payload` is for the retry
-- of one job, and is stored only if that happens.
create or replace function pgqueue.change_jobs(
  p_action text, p_ids bigint[], p_states text[],
  p_stamps jsonb default '{}', p_is_later_chunk boolean default false, p_payload json default null
)
returns json
language plpgsql :pinned_plans as $$
declare
  v_locked bigint[] := pgqueue.lock_jobs(p_ids);
  v_stale jsonb := (
    select coalesce(jsonb_object_agg(key, 'changed'), '{}') from jsonb_each_text(p_stamps)
    where key::bigint = any (v_locked) and value <> pgqueue.stamp_of(key::bigint)
  );
  v_ids bigint[] := array(
    select id from pgqueue.jobs where id = any (v_locked) and state = any (p_states) and not v_stale ? id::text
  );
  v_swept bigint[] := array(
    select id from pgqueue.jobs
    where p_is_later_chunk and id = any (v_locked) and state = 'cancelled' and state <> all (p_states)
  );
  v_busy text[] := array(
    select id::text from pgqueue.jobs where id = any (array(select unnest(p_ids) except select unnest(v_locked)))
  );
  v_changed integer;
  v_refused jsonb;
begin
  case p_action
    when 'retry' then select * into v_changed, v_refused from pgqueue.retry_jobs(v_ids);
    when 'delete' then select * into v_changed, v_refused from pgqueue.delete_jobs(v_ids || v_swept);
    when 'erase' then select * into v_changed, v_refused from pgqueue.erase_jobs(v_ids);
    when 'cancel' then v_changed := pgqueue.cancel_jobs(v_ids) + cardinality(v_swept);
  end case;
  perform pgqueue.update_job(v_ids[1], p_payload, '{}') where p_payload is not null and v_changed > 0;

  -- A claim may have skipped the jobs that were locked here and still wait.
  perform pgqueue.wake(queue, min(run_at))
  from pgqueue.job where id = any (v_locked) and process_id is null
  group by queue;
  return json_build_object('changed', v_changed, 'refused', coalesce(v_refused, '{}') || v_stale, 'busy', v_busy);
end $$;

-- What else would follow if these jobs were cancelled or deleted, as Effects.
create or replace function pgqueue.effects_of(p_ids bigint[]) returns json
language plpgsql stable :pinned_plans as $$
begin
  return (
    with recursive reached (id) as (
      select id from pgqueue.jobs where id = any (p_ids) and state not in ('completed', 'cancelled')
      union
      select unnest(pgqueue.children_of(array[id]) || (
        select child_ids from pgqueue.flow_node where job_id = reached.id and outcome is null
      ))
      from reached
    ), stopped as materialized (
      select id, queue, compensates_id from pgqueue.job
      where id = any (array(select id from reached)) and cancelling is not true and completion is null
    ), owed as (
      select true as will_run, id as job_id from stopped where compensates_id is null
      union
      select false, job_id from pgqueue.compensation where runner_id = any (p_ids)
      union
      -- Its undo has failed or was given up, and whoever removes the job should know.
      select false, job_id from pgqueue.compensation c
      where job_id = any (p_ids) and not exists (select from pgqueue.job where id = c.runner_id offset 0)
    ), steps as materialized (
      select will_run, name, count(*) from owed
      -- `offset 0` keeps this a look-up by id for each job.
      cross join lateral (select name from pgqueue.step where job_id = owed.job_id and compensation = 'pending' offset 0) s
      group by will_run, name
    )
    select json_build_object(
      'undone', array(select json_build_array(name, count) from steps where will_run order by count desc, name),
      'neverUndone', array(select json_build_array(name, count) from steps where not will_run order by count desc, name),
      'cancelled', array(
        select json_build_array(queue, count(*))
        from (select id, queue from stopped except select id, queue from pgqueue.job where id = any (p_ids)) others
        group by queue order by count(*) desc, queue
      ),
      'unread', array(
        select json_build_array(name, count(*)) from pgqueue.message
        where job_id = any (array(select id from reached)) group by name order by count(*) desc, name
      )
    )
  );
end $$;

-- Locks jobs wherever they are, and returns the ids that it holds. It waits only for a single job:
-- waiting for one row while holding others could deadlock with a worker's batch.
create or replace function pgqueue.lock_jobs(p_ids bigint[]) returns bigint[]
language plpgsql as $$
declare
  v_locked bigint[];
begin
  if cardinality(p_ids) = 1 then
    -- During the wait, a retry may take the job from the second table back to the first.
    loop
      v_locked := array(select id from pgqueue.job where id = p_ids[1] for update);
      v_locked := v_locked || array(select id from pgqueue.ended_job where id = p_ids[1] for update);
      exit when v_locked <> '{}' or not exists (select from pgqueue.job where id = p_ids[1]);
    end loop;
    return v_locked;
  end if;
  v_locked := array(select id from pgqueue.job where id = any (p_ids) for update skip locked);
  return v_locked || array(select id from pgqueue.ended_job where id = any (p_ids) for update skip locked);
end $$;

-- Changes a job that waits, or that could be retried. `p_changes` is {priority?, delay_ms?, run_at?},
-- and a null payload stays as it is. Returns 'updated', why it stays as it is, or null if there is none.
create or replace function pgqueue.update_job(p_id bigint, p_payload json, p_changes jsonb, p_stamp text default null)
returns text
language plpgsql :pinned_plans as $$
declare
  v_locked bigint[] := pgqueue.lock_jobs(array[p_id]);
  v_now timestamptz := clock_timestamp();
  v_priority smallint := p_changes -> 'priority';
  v_run_at timestamptz := case when p_changes ?| '{delay_ms,run_at}' then
    greatest(v_now, v_now + (p_changes -> 'delay_ms')::bigint * interval '1 ms', (p_changes ->> 'run_at')::timestamptz)
  end;
  v_tid tid;
begin
  if p_stamp is not null and p_stamp <> pgqueue.stamp_of(p_id) then
    return 'changed';
  elsif v_run_at is not null and exists (select from pgqueue.job where id = p_id and compensates_id is not null and parked) then
    return 'children';
  end if;
  perform pgqueue.keep_payload(p_id) where p_payload is not null and v_locked <> '{}';
  update pgqueue.job set
    payload = coalesce(p_payload, payload),
    payload_bytes = coalesce(octet_length(p_payload::text), payload_bytes),
    priority = coalesce(v_priority, priority),
    run_at = coalesce(v_run_at, run_at),
    -- A parked job that is given a start looks at its waits then.
    parked = case when v_run_at is null then parked end,
    gate = pgqueue.gate_for(group_key, coalesce(v_run_at, run_at), v_now, line_place, gate)
  where id = any (v_locked) and process_id is null
  returning ctid into v_tid;
  if found then
    perform pgqueue.signal_moves(array[v_tid]);
    perform pgqueue.note_replaced_payload(p_id) where p_payload is not null;
    return 'updated';
  end if;

  update pgqueue.ended_job set payload = coalesce(p_payload, payload), priority = coalesce(v_priority, priority)
  where id = any (v_locked) and state <> 'completed' and v_run_at is null;
  if found then
    perform pgqueue.note_replaced_payload(p_id) where p_payload is not null;
    return 'updated';
  end if;
  return (
    select case
      when state in ('running', 'completed') then state
      when ended_at is null then 'stopping'
      else 'ended'
    end
    from pgqueue.jobs where id = p_id
  );
end $$;
