-- Enqueues a job for each @OnJobDead method that listens for those of these jobs that have just died.
-- The listeners are stored, so their services need not be running.
create or replace function pgqueue.deaths_on_end(p_ended jsonb) returns void
language plpgsql as $$
declare
  v_report record;
begin
  if not p_ended @? '$[*] ? (@.state == "dead")' or not exists (select from pgqueue.death_listener) then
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
    where dead.id = any (array(select id from jsonb_to_recordset(p_ended) as ended (id bigint)))
    order by dead.id
  loop
    perform pgqueue.enqueue_many(
      v_report.queue, json_build_array(pgqueue.get_job(v_report.id)), jsonb_build_array(v_report.options), ''
    );
  end loop;
end $$;

-- Deletes dead jobs that are older than their handler's keepDeadFor, in chunks until `p_deadline`.
-- `p_cursors` maps each queue to the end, in microseconds, before which it is already pruned. Jobs that
-- are locked, or that others wait for, are left for a later sweep from the front.
create or replace function pgqueue.prune_dead(
  p_cursors jsonb, p_deadline timestamptz, out cursors jsonb, out more boolean
)
language plpgsql as $$
declare
  c_chunk constant integer := 500;
  v_queue text;
  v_from timestamptz;
  v_to timestamptz;
  v_chunk record;
begin
  more := false;
  -- No index finds these policies, so a queue with no live handler is found only in a sweep.
  cursors := coalesce(p_cursors, '{}') || coalesce((
    select jsonb_object_agg(name, coalesce(p_cursors -> name, '0')) from pgqueue.live_declaration
    where kind = 'handler' and definition ? 'keepDeadMs'
  ), '{}') || coalesce((
    select jsonb_object_agg(queue, 0) from pgqueue.policy
    where p_cursors is null and group_key = '' and declared ? 'keepDeadMs'
  ), '{}');

  for v_queue, v_from in
    select key, pgqueue.from_micros(value::bigint) from jsonb_each_text(cursors) order by 2
  loop
    select now() - (declared -> 'keepDeadMs')::bigint * interval '1 ms' into v_to
    from pgqueue.policy where queue = v_queue and group_key = '';
    loop
      select count(*) = c_chunk as is_full, max(ended_at) as last, array_agg(id) as ids into v_chunk
      from (
        select id, ended_at from pgqueue.dead_job dead
        where queue = v_queue and ended_at between v_from and v_to and compensates_id is null
          and (flow_id is null or not pgqueue.is_awaited_in_flow(id))
        order by ended_at
        limit c_chunk
        for update skip locked
      ) expired;
      exit when v_chunk.ids is null;

      perform pgqueue.delete_jobs(v_chunk.ids, p_frees_keys => false);
      v_from := v_chunk.last;
      more := v_chunk.is_full and clock_timestamp() > p_deadline;
      exit when more or not v_chunk.is_full;
    end loop;
    cursors := cursors || jsonb_build_object(v_queue, pgqueue.to_micros(v_from));
    exit when more;
  end loop;
end $$;

-- Whether a job that comes after this one in its flow still waits.
create or replace function pgqueue.is_awaited_in_flow(p_id bigint) returns boolean
language plpgsql stable as $$
begin
  return exists (
    select from pgqueue.flow_node
    where job_id = any (array(select unnest(child_ids) from pgqueue.flow_node where job_id = p_id)) and outcome is null
  );
end $$;

-- Stores that `p_queue` gets a job for each death in `p_deaths_of`, or with null forgets it. Returns
-- whether that changed anything.
create or replace function pgqueue.set_death_listener(p_queue text, p_deaths_of text) returns json
language plpgsql :pinned_plans as $$
begin
  if p_deaths_of is null then
    delete from pgqueue.death_listener where queue = p_queue;
  else
    insert into pgqueue.death_listener (queue, deaths_of) values (p_queue, p_deaths_of) on conflict do nothing;
  end if;
  return to_json(found);
end $$;
