-- Locks up to `p_limit` due jobs: lower priorities first, and within one priority the groups in turn.
--
-- `cursors` is {priority: {turn: group, lanes: {group: cursor}}}. While an old snapshot is open, dead
-- index entries cannot be skipped, so known priorities are read from their cursors, and only the
-- gaps between them are searched for new ones.
create or replace function pgqueue.lock_ready(
  p_queue text, p_now timestamptz, p_limit integer, p_free integer, p_bytes bigint,
  p_max_attempts integer, p_rules jsonb, inout cursors jsonb,
  out tids tid[], out more boolean, out cut boolean, out next_at timestamptz
)
language plpgsql as $$
declare
  c_most_turns constant integer := least(p_limit + 2, 64);
  v_known integer[] := array(select key::integer from jsonb_object_keys(cursors) key order by 1);
  v_next_known integer := 1;
  v_priority integer := -32769;
  v_lanes jsonb;
  v_turn text;
  v_turns record;
  v_count integer;
  v_share integer;
  v_lane record;
  v_bytes bigint := 0;
  v_priority_done boolean := true;
begin
  tids := '{}';
  more := false;
  cut := false;
  while v_priority_done loop
    v_priority := coalesce((
      select priority from pgqueue.job
      where queue = p_queue and priority > v_priority
        and priority < coalesce(v_known[v_next_known], 32768)
        and gate is null and process_id is null
      order by priority
      limit 1
    ), v_known[v_next_known]);
    exit when v_priority is null;
    if v_priority = v_known[v_next_known] then
      v_next_known := v_next_known + 1;
    end if;

    v_lanes := coalesce(cursors -> v_priority::text -> 'lanes', '{}');
    v_turn := coalesce(cursors -> v_priority::text ->> 'turn', '');
    v_turns := pgqueue.next_turns(p_queue, v_priority, v_turn, c_most_turns, p_rules, p_now);
    v_count := cardinality(v_turns.groups);
    next_at := least(next_at, v_turns.retry_at);
    v_priority_done := v_count < c_most_turns;
    more := more or not v_priority_done;

    for i in 1 .. v_count loop
      v_share := least(
        ceil((p_limit - cardinality(tids))::float8 / (v_count - i + 1)), v_turns.allowances[i]
      );
      v_lane := pgqueue.lock_lane(
        p_queue, v_priority, v_turns.groups[i], v_lanes -> v_turns.groups[i], p_now, v_share,
        p_free - cardinality(tids), p_bytes - v_bytes, p_max_attempts
      );
      tids := tids || v_lane.tids;
      v_bytes := v_bytes + v_lane.bytes;
      cut := v_lane.cut;
      if cardinality(v_lane.tids) > 0 or not cut then
        v_turn := v_turns.groups[i];
      end if;

      if cut or cardinality(v_lane.tids) = v_share then
        more := true;
        -- A group that has reached its limit does not hold up lower priorities.
        v_priority_done := v_priority_done and not cut and cardinality(tids) < p_limit
          and v_share is not distinct from v_turns.allowances[i];
        -- Among many groups, each has few dead entries and none needs a cursor.
        if v_lane.next_cursor is not null and (v_turns.groups[i] = '' or v_count <= 32) then
          v_lanes := v_lanes || jsonb_build_object(v_turns.groups[i], v_lane.next_cursor);
        end if;
      elsif v_turns.groups[i] = '' then
        -- Nothing is left, so the cursor may follow the clock. Wake-ups rewind it for late commits.
        v_lanes := v_lanes || jsonb_build_object('', greatest(
          v_lane.next_cursor, jsonb_build_array(pgqueue.to_micros(p_now - interval '1 s'), 0)
        ));
        next_at := least(next_at, (
          select run_at from pgqueue.job
          where queue = p_queue and priority = v_priority and group_key = '' and run_at > p_now
            and gate is null and process_id is null
          order by run_at
          limit 1
        ));
      else
        v_lanes := v_lanes - v_turns.groups[i];
      end if;
      exit when cut or cardinality(tids) = p_limit;
    end loop;

    cursors := cursors || jsonb_build_object(
      v_priority, jsonb_build_object('turn', v_turn, 'lanes', v_lanes)
    );
  end loop;
end $$;
