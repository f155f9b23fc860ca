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
  c_hash constant bigint := pgqueue.hash_of(p_queue);
  -- As in Cursors.
  c_most_priorities constant integer := 32;
  v_priority integer := -32769;
  v_known integer;
  v_next_at timestamptz;
  v_top text;
  v_turn text;
  v_lanes jsonb;
  v_groups text[];
  v_shares integer[];
  v_retry_at timestamptz;
  v_locked record;
  v_left integer := p_limit;
  v_bytes_left bigint := p_bytes;
  v_is_done boolean := true;
  v_reached integer;
  v_positions integer[];
  v_cursor jsonb;
  v_taken jsonb := '{}';
begin
  tids := '{}';
  more := false;
  cut := false;
  while v_is_done loop
    select next.priority, next.known, (
      select * from pgqueue.top_group(p_queue, next.priority)
    ), (
      select j.run_at from pgqueue.job j
      where j.queue_hash = c_hash and j.queue = p_queue
        and j.priority = next.priority and j.group_key = '' and j.run_at > p_now
        and j.gate is null and j.process_id is null
      order by j.run_at
      limit 1
    )
    into v_priority, v_known, v_top, v_next_at
    from (
      select coalesce((
        select * from pgqueue.first_priority(p_queue, v_priority, coalesce(known.priority, 32768))
      ), known.priority) as priority, known.total as known
      from (
        select min(key::integer) filter (where key::integer > v_priority) as priority, count(*) as total
        from jsonb_object_keys(cursors) key
      ) known
      offset 0
    ) next;
    exit when v_priority is null;

    v_lanes := coalesce(cursors -> v_priority::text -> 'lanes', '{}');
    v_turn := coalesce(cursors -> v_priority::text ->> 'turn', '');
    if v_top is null then
      v_groups := array[''];
      v_shares := array[v_left];
    else
      select * into v_groups, v_shares, v_is_done, v_retry_at
      from pgqueue.next_turns(p_queue, v_priority, v_top, v_turn, v_left, p_rules, v_taken, p_now);
    end if;
    next_at := least(next_at, v_next_at, v_retry_at);

    v_locked := pgqueue.lock_lanes(
      p_queue, v_priority, v_groups, v_shares, v_lanes, p_now, v_left,
      p_free - cardinality(tids), v_bytes_left, p_max_attempts
    );
    tids := tids || v_locked.tids;
    cut := v_locked.cut;
    v_left := p_limit - cardinality(tids);
    v_bytes_left := v_bytes_left - v_locked.bytes;
    v_reached := case when cut or v_left = 0
      then coalesce(v_locked.lanes[cardinality(v_locked.tids)], 0)
      else cardinality(v_groups)
    end;
    v_turn := coalesce(v_groups[v_reached], v_turn);
    -- Among many groups, each has few dead entries and needs no cursor: only '' is followed below.
    v_is_done := v_is_done and not cut and v_left > 0
      and (cardinality(v_groups) <= 32 or cardinality(v_locked.tids) = 0);

    for i in 1 .. v_reached loop
      continue when cardinality(v_groups) > 32 and v_groups[i] <> '';
      v_positions := coalesce(array_positions(v_locked.lanes, i), '{}');
      v_cursor := v_lanes -> v_groups[i];
      if cardinality(v_positions) > 0 then
        select jsonb_build_array(pgqueue.to_micros(run_at), id) into v_cursor
        from pgqueue.job where ctid = v_locked.tids[v_positions[cardinality(v_positions)]];
      end if;

      if cardinality(v_positions) = v_shares[i] then
        -- A group that has reached its limit gives nothing next time, and lower priorities go on.
        v_is_done := false;
      elsif i = v_reached and (cut or v_left = 0) then
        -- Its turn was cut short. It goes first next time, or it could be the short one every time.
        v_turn := coalesce(v_groups[i - 1], v_turn);
      elsif v_groups[i] = '' then
        -- Nothing is left, so the cursor may follow the clock. Wake-ups rewind it for late commits.
        v_cursor := greatest(v_cursor, jsonb_build_array(pgqueue.to_micros(p_now) - 1000000, 0));
      else
        v_cursor := null;
        if p_rules is not null then
          v_taken := v_taken || jsonb_build_object(
            v_groups[i], cardinality(v_positions) + coalesce((v_taken -> v_groups[i])::integer, 0)
          );
        end if;
      end if;
      v_lanes := jsonb_strip_nulls(v_lanes || jsonb_build_object(v_groups[i], v_cursor));
    end loop;

    more := not v_is_done;
    -- Among many priorities, only the one where the next claim goes on must be remembered.
    if more or v_known < c_most_priorities or cursors ? v_priority::text then
      cursors := cursors || jsonb_build_object(
        v_priority, jsonb_build_object('turn', v_turn, 'lanes', v_lanes)
      );
    end if;
  end loop;
end $$;
