-- Acts on a queue's unread lane hints, and deletes them. With `more`, there were too many for one claim.
create or replace function pgqueue.take_lane_hints(inout state pgqueue.queue_state, out more boolean)
language plpgsql as $$
declare
  c_most_hints constant integer := 20000;
  c_most_entries constant integer := 200000;
  v_tids tid[] := '{}';
  v_entries integer := 0;
  v_hint record;
  v_taken record;
begin
  more := false;
  for v_hint in
    select hint.* from pgqueue.unread_xids(state.next_xid, state.open_xids) r, lateral (
      select ctid as tid, coalesce(cardinality(priorities), 1) as size from pgqueue.lane_hint
      where queue = state.queue and xid between r.first_xid and r.last_xid order by xid limit c_most_hints
    ) hint
  loop
    v_tids := v_tids || v_hint.tid;
    v_entries := v_entries + v_hint.size;
    more := cardinality(v_tids) = c_most_hints or v_entries > c_most_entries;
    exit when more;
  end loop;

  with hint as (
    delete from pgqueue.lane_hint where ctid = any (v_tids) returning *
  )
  select
    array_agg(group_key) as groups, array_agg(priority) as priorities, array_agg(run_at) as run_ats,
    (select min(timer_at) from hint) as timer_at,
    array(select unnest(stopped) from hint) as stopped,
    array(select changed from hint where changed is not null) as changed
  into v_taken
  from (
    select group_key, priority, min(run_at) as run_at
    from hint, unnest(groups, priorities, run_ats) l (group_key, priority, run_at)
    group by group_key, priority
    order by min(run_at)
  ) lanes;

  state.timer_at := least(state.timer_at, v_taken.timer_at);
  state := pgqueue.open_lanes(state, v_taken.groups, v_taken.priorities, v_taken.run_ats);
  if v_taken.stopped <> '{}' and state.running_total is not null then
    state.running_total := state.running_total - cardinality(v_taken.stopped);
    state := pgqueue.open_full_lanes(pgqueue.update_running(state, v_taken.stopped), v_taken.stopped);
  end if;
  if v_taken.changed <> '{}' then
    state := (
      select pgqueue.open_lanes(state, array_agg(l.group_key), array_agg(l.priority))
      from (select distinct name from unnest(v_taken.changed) name) changed, lateral (
        select group_key, priority from pgqueue.lane
        where group_hash = pgqueue.group_hash_of(state.queue, name) and queue = state.queue and group_key = name
        order by priority
      ) l
    );
  end if;
end $$;

-- Admits heads for a queue's order hints, a few thousand at a time. Of the unread hints, each group's
-- first lines go first and the rest are put off, so that one group's many keys do not delay another's.
-- A hint commits with the change that made it necessary, so none is missed. With `more`, some are unread.
-- With `is_put_back`, a line's next job was locked, and it has a new hint.
create or replace function pgqueue.admit_hinted(
  inout state pgqueue.queue_state, p_now timestamptz, out more boolean, out is_put_back boolean
)
language plpgsql as $$
declare
  c_most_hints constant integer := 20000;
  c_most_read constant integer := 200000;
  c_most_lines constant integer := 2000;
  v_tids tid[] := '{}';
  v_size integer := 0;
  v_hint record;
  v_lines bigint[];
  v_admitted record;
  v_put_off bigint[] := '{}';
begin
  more := false;
  for v_hint in
    select hint.* from pgqueue.unread_xids(state.next_xid, state.open_xids) r, lateral (
      select ctid as tid, cardinality(lines) as size from pgqueue.order_hint
      where queue = state.queue and xid between r.first_xid and r.last_xid order by xid limit c_most_hints
    ) hint
  loop
    v_tids := v_tids || v_hint.tid;
    v_size := v_size + v_hint.size;
    more := cardinality(v_tids) = c_most_hints or v_size > c_most_read;
    exit when more;
  end loop;

  with hint as (
    delete from pgqueue.order_hint where ctid = any (v_tids) returning *
  ), rewound as (
    delete from pgqueue.line_cursor
    where ctid = any (array(
      select c.tid from hint, unnest(lines) line, pgqueue.cursor_of_line(line) c
      where c.place > first_place and (select max(expires_at) from pgqueue.line_cursor) is not null
    ))
  )
  select array_agg(line order by position, id) into v_lines
  from (
    select line, min(id) as id, row_number() over (partition by min(group_hash) order by min(id)) as position
    from hint, unnest(lines, group_hashes) l (line, group_hash)
    group by line
  ) hinted;

  if state.put_off_from is not null then
    for v_hint in
      select ctid as tid, id, lines from pgqueue.order_hint
      where queue = state.queue and id >= state.put_off_from and xid is null
      order by id
      limit c_most_lines
    loop
      delete from pgqueue.order_hint where ctid = v_hint.tid;
      v_put_off := v_put_off || v_hint.lines;
      state.put_off_from := v_hint.id;
      exit when cardinality(v_put_off) >= c_most_lines;
    end loop;
    state.put_off_from := case when cardinality(v_put_off) >= c_most_lines then state.put_off_from end;
  end if;

  if cardinality(v_lines) > c_most_lines then
    with put_off as (
      insert into pgqueue.order_hint (queue, xid, lines)
      select state.queue, null, v_lines[first:first + 999]
      from generate_series(c_most_lines + 1, cardinality(v_lines), 1000) first
      returning id
    )
    select least(state.put_off_from, min(id)) into state.put_off_from from put_off;
  end if;

  v_admitted := pgqueue.admit_heads(state.queue, v_lines[:c_most_lines] || v_put_off, p_now);
  is_put_back := v_admitted.locked_lines is not null;
  if is_put_back then
    insert into pgqueue.order_hint (queue, lines) values (state.queue, v_admitted.locked_lines);
  end if;
  if v_admitted.started_ids is not null then
    perform pgqueue.cancel_or_hint(array_agg(id)) from pgqueue.job j
    where id = any (v_admitted.started_ids)
      and (select max(line_place) from pgqueue.job where line = j.line) > 0;
  end if;
end $$;

-- Makes the moves that a queue's unread job hints ask for. With `more`, some are unread. With
-- `is_put_back`, a move has met a lock, and has a new hint.
create or replace function pgqueue.take_job_hints(p_state pgqueue.queue_state, out more boolean, out is_put_back boolean)
language plpgsql as $$
declare
  c_most_hints constant integer := 20000;
  v_moves record;
begin
  with hint as (
    delete from pgqueue.job_hint
    where ctid = any (array(
      select unread.tid from pgqueue.unread_xids(p_state.next_xid, p_state.open_xids) r, lateral (
        select ctid as tid from pgqueue.job_hint
        where queue = p_state.queue and xid between r.first_xid and r.last_xid order by xid limit c_most_hints
      ) unread
      limit c_most_hints
    ))
    returning job_id, move
  ), wanted as (
    select job_id, move, (select true from pgqueue.job where id = job_id)
      and (select true from pgqueue.job where id = job_id for update skip locked) is null as is_locked
    from (select distinct job_id, move from hint) hinted
  ), put_back as (
    insert into pgqueue.job_hint (queue, job_id, move) select p_state.queue, job_id, move from wanted where is_locked
  )
  select
    (select count(*) from hint) = c_most_hints as more, bool_or(is_locked) as is_put_back,
    array_agg(job_id) filter (where move = 'cancel' and is_locked is not true) as cancel_ids,
    array_agg(job_id) filter (where move = 'unblock' and is_locked is not true) as unblock_ids,
    array_agg(job_id) filter (where move = 'resume' and is_locked is not true) as resume_ids
  into v_moves
  from wanted;

  insert into pgqueue.job_hint (queue, job_id, move)
  select p_state.queue, unnest(pgqueue.try_move(ids, move)), move
  from (values (v_moves.cancel_ids, 'cancel'), (v_moves.unblock_ids, 'unblock'), (v_moves.resume_ids, 'resume')) free (ids, move)
  where ids is not null;
  is_put_back := found or v_moves.is_put_back;
  more := v_moves.more;
end $$;
