-- Makes sure that lines which a job has joined or left get a head. `p_queues` has the queue of each
-- line. With `p_at_once` it admits the heads itself if it gets the queue's lock, which spares the next
-- claim that work. The lock lasts until commit, so only a statement that commits right away may ask for
-- that, and only for the lines of running jobs that it has ended. Two such statements have no line in
-- common, so they share the lock. What it does not admit, it leaves as a hint for the next claim.
create or replace function pgqueue.ensure_heads(
  p_queues text[], p_lines bigint[], p_at_once boolean, p_are_headless boolean default false
) returns void
language plpgsql as $$
declare
  v_queue text;
  v_lines bigint[];
begin
  for v_queue, v_lines in
    select queue, array_agg(line) from unnest(p_queues, p_lines) l (queue, line) group by queue order by queue
  loop
    if p_at_once and pgqueue.try_queue_lock(v_queue, p_is_shared => true) then
      v_lines := (pgqueue.admit_heads(v_queue, v_lines, clock_timestamp(), p_are_headless)).locked_lines;
    end if;
    if v_lines is not null then
      insert into pgqueue.order_hint (queue, lines) values (v_queue, v_lines);
      perform pgqueue.wake(v_queue, clock_timestamp());
    end if;
  end loop;
end $$;

-- Makes the first job of each of these lines its head, unless the line has one or that job is blocked.
-- The caller holds the queue's lock, so no two jobs of a line are ever admitted together. It never waits
-- for a row: the caller must leave a hint for `locked_lines`. `started_ids` are the heads that
-- may_be_outdated. With `p_are_headless` it does not look for heads, and so reads none of the earlier ones.
--
-- An old snapshot keeps the index entries of a line's finished jobs, and a read from the front passes them
-- all. When that has been costly, the lines get cursors.
create or replace function pgqueue.admit_heads(
  p_queue text, p_lines bigint[], p_now timestamptz, p_are_headless boolean default false,
  out locked_lines bigint[], out started_ids bigint[]
)
language plpgsql as $$
declare
  c_costly_entries constant integer := 32;
  c_front constant bigint := case when p_are_headless then 1 else -9223372036854775807 end;
  c_index constant regclass := to_regclass('pgqueue.job_order');
  c_has_cursors constant boolean := (select max(expires_at) from pgqueue.line_cursor) is not null;
  v_entries bigint := pg_stat_get_xact_tuples_returned(c_index);
  v_firsts tid[];
  v_lines bigint[];
  v_heads tid[];
begin
  -- A job that commits late may be before its line's cursor. Its hint says so.
  with late as materialized (
    select hint.* from (select) one_row
    left join (select * from pgqueue.queue_state where queue = p_queue order by version desc limit 1) s on true,
    pgqueue.unread_xids(coalesce(s.next_xid, '0'), s.open_xids) r, lateral (
      select lines, first_place from pgqueue.order_hint
      where queue = p_queue and xid between r.first_xid and r.last_xid order by xid
    ) hint
  )
  select
    array_agg(first.tid) filter (where first.gate = 'order'), array_agg(l.line) filter (where first.gate = 'order'),
    array_agg(first.id) filter (where first.has_started)
  into v_firsts, v_lines, started_ids
  -- Sorted lines go through job_order in order, which is faster.
  from (select distinct line from unnest(p_lines) line order by line) l
  cross join lateral (
    select case when c_has_cursors then (
      select place from pgqueue.cursor_of_line(l.line) c
      where not exists (select from late where first_place < c.place and l.line = any (lines))
    ) end as place
    offset 0
  ) c
  cross join lateral (
    select ctid as tid, id, gate, pgqueue.may_be_outdated(j) as has_started from pgqueue.job j
    where j.line = l.line and j.line_place >= case when c.place is null then c_front else coalesce((
      select line_place from pgqueue.job where line = l.line and line_place <= -c.place order by line_place limit 1
    ), c.place) end
    order by j.line_place limit 1
  ) first;
  v_entries := pg_stat_get_xact_tuples_returned(c_index) - v_entries;
  if v_firsts is null then
    return;
  end if;

  with admitted as (
    update pgqueue.job set
      line_place = -line_place,
      -- With a `run_at` of now, the job is after every worker's cursor, so no claim skips it.
      run_at = greatest(run_at, p_now),
      gate = pgqueue.gate_for(group_key, run_at, p_now)
    where ctid = any (array(select ctid from pgqueue.job where ctid = any (v_firsts) for update skip locked))
    returning ctid as tid, line
  )
  select array_agg(tid), case when count(*) < cardinality(v_firsts) then
    array(select unnest(v_lines) except select line from admitted)
  end
  into v_heads, locked_lines
  from admitted;

  if c_has_cursors or v_entries > c_costly_entries * cardinality(p_lines) then
    with head as (
      select j.line, -j.line_place as place, c.tid from pgqueue.job j
      left join lateral pgqueue.cursor_of_line(j.line) c on true
      where j.ctid = any (v_heads)
    ), replaced as (
      delete from pgqueue.line_cursor where ctid = any (array(select tid from head where tid is not null))
    )
    insert into pgqueue.line_cursor (line, place, expires_at)
    select line, place, p_now + interval '10 min' from head
    where tid is not null or v_entries > c_costly_entries * cardinality(p_lines);
  end if;
  perform pgqueue.signal_moves(v_heads);
end $$;

-- A line's cursor, as one row or none. The newest comes first, before those that an old snapshot keeps.
create or replace function pgqueue.cursor_of_line(p_line bigint) returns table (tid tid, place bigint)
language sql stable as $$
  select ctid, place from pgqueue.line_cursor where line = p_line order by id desc limit 1
$$;

-- Whether this is a debounced job that has started and waits again, as for a retry. A newer call with its
-- key takes its place. One with steps is left to finish.
create or replace function pgqueue.may_be_outdated(p_job pgqueue.job) returns boolean
language sql immutable as $$
  select p_job.ordering_key is null and p_job.line is not null and p_job.dedupe_key is null
    and p_job.process_id is null and p_job.has_steps is not true
$$;

-- Takes a queue's lock if the claim that holds it ends soon. One that is stuck must not hold up the
-- outcomes of other queues.
create or replace function pgqueue.try_queue_lock(p_queue text, p_is_shared boolean default false) returns boolean
language plpgsql set lock_timeout = '200ms' as $$
begin
  if p_is_shared then
    perform pg_advisory_xact_lock_shared(hashtext('pgqueue:queue'), hashtext(p_queue));
  else
    perform pg_advisory_xact_lock(hashtext('pgqueue:queue'), hashtext(p_queue));
  end if;
  return true;
exception when lock_not_available then
  return false;
end $$;
