-- Admits heads for a queue's order hints, a few thousand at a time. Of the unread hints, each group's
-- first lines go first and the rest are put off, so that one group's many keys do not delay another's.
-- A hint commits with the change that made it necessary, so none is missed. With `more`, some are unread.
create or replace function pgqueue.admit_hinted(inout state pgqueue.queue_state, p_now timestamptz, out more boolean)
language plpgsql as $$
declare
  c_most_hints constant integer := 20000;
  c_most_read constant integer := 200000;
  c_most_lines constant integer := 2000;
  v_tids tid[] := '{}';
  v_size integer := 0;
  v_hint record;
  v_lines bigint[];
  v_resume_ids bigint[];
  v_cancel_ids bigint[];
  v_is_hinted_again boolean;
  v_put_off bigint[] := '{}';
begin
  more := false;
  for v_hint in
    select hint.* from pgqueue.unread_xids(state.next_xid, state.open_xids) r, lateral (
      select ctid as tid, cardinality(lines || resume_ids || cancel_ids) as size from pgqueue.order_hint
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
  )
  select
    array_agg(line order by position, id),
    (select array_agg(distinct job_id) from hint, unnest(resume_ids) job_id),
    (select array_agg(distinct job_id) from hint, unnest(cancel_ids) job_id)
  into v_lines, v_resume_ids, v_cancel_ids
  from (
    select line, min(id) as id, row_number() over (partition by min(group_hash) order by min(id)) as position
    from hint, unnest(lines, group_hashes) l (line, group_hash)
    group by line
  ) hinted;

  -- Jobs that are still locked get a new hint, and the worker asks again after a pause.
  v_is_hinted_again := pgqueue.cancel_or_hint(v_cancel_ids, p_in_claim => true);
  if pgqueue.resume_jobs(v_resume_ids, p_is_brief => true, p_in_claim => true) or v_is_hinted_again then
    if state.wake_at <= p_now then
      state := pgqueue.wake_lanes(state, p_now);
    end if;
    state.wake_at := least(state.wake_at, p_now + interval '50 ms');
  end if;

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
  perform pgqueue.admit_heads(state.queue, v_lines[:c_most_lines] || v_put_off, p_now);
end $$;
