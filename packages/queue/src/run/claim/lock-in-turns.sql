-- Locks up to `p_limit` due jobs of a priority at which groups have work: from each lane in turn its
-- share. `taken` counts, by group, what this claim has locked at more urgent priorities. With `more`,
-- lower priorities must wait. See lock_ready.
create or replace function pgqueue.lock_in_turns(
  p_queue text, p_priority integer, p_now timestamptz, p_limit integer, p_free integer,
  p_bytes bigint, p_max_attempts integer, p_top text, p_rules jsonb, inout place jsonb, inout taken jsonb,
  out tids tid[], out bytes bigint, out cut boolean, out more boolean, out retry_at timestamptz
)
language plpgsql as $$
declare
  -- Among more groups, each has few dead entries and needs no cursor.
  c_most_followed constant integer := 32;
  v_turn text := place ->> 'turn';
  v_cursors jsonb := place -> 'lanes';
  v_groups text[];
  v_shares integer[];
  v_is_complete boolean;
  -- For each job, the position of its lane in v_groups.
  v_lanes integer[];
  v_has_last_attempt boolean;
  v_fitting integer;
  v_is_full boolean;
  v_reached integer;
  v_positions integer[];
  v_cursor jsonb;
begin
  select * into v_groups, v_shares, v_is_complete, retry_at
  from pgqueue.next_turns(p_queue, p_priority, p_top, v_turn, p_limit, p_rules, taken, p_now);

  select coalesce(array_agg(tid), '{}'), array_agg(lane), coalesce(sum(locked.bytes), 0), bool_or(is_last_attempt)
  into tids, v_lanes, bytes, v_has_last_attempt
  from (
    select l.position::integer as lane, due.*
    from unnest(v_groups, v_shares) with ordinality l (name, share, position)
    cross join lateral pgqueue.due_in_lane(
      p_queue, p_priority, l.name, v_cursors -> l.name, p_now, l.share, p_max_attempts
    ) due
    limit p_limit
  ) locked;

  if bytes > p_bytes or (v_has_last_attempt and cardinality(tids) > p_free) then
    v_fitting := pgqueue.fitting_jobs(tids, p_free, p_bytes, p_max_attempts);
    tids := coalesce(tids[:v_fitting], tids);
    v_lanes := v_lanes[:cardinality(tids)];
  end if;
  cut := v_fitting is not null;
  v_is_full := cut or cardinality(tids) = p_limit;
  more := v_is_full or not v_is_complete or (cardinality(v_groups) > c_most_followed and cardinality(tids) > 0);
  v_reached := case when v_is_full then coalesce(v_lanes[cardinality(tids)], 0) else cardinality(v_groups) end;
  v_turn := coalesce(v_groups[v_reached], v_turn);

  for i in 1 .. v_reached loop
    continue when cardinality(v_groups) > c_most_followed and v_groups[i] <> '';
    v_positions := coalesce(array_positions(v_lanes, i), '{}');
    v_cursor := v_cursors -> v_groups[i];
    if cardinality(v_positions) > 0 then
      v_cursor := pgqueue.cursor_after(tids[v_positions[cardinality(v_positions)]]);
    end if;

    if cardinality(v_positions) = v_shares[i] then
      -- A group that has reached its limit gives nothing next time, and lower priorities go on.
      more := true;
    elsif i = v_reached and v_is_full then
      -- Its turn was cut short. It goes first next time, or it could be the short one every time.
      v_turn := coalesce(v_groups[i - 1], v_turn);
    elsif v_groups[i] = '' then
      v_cursor := pgqueue.cursor_at_rest(v_cursor, p_now);
    else
      v_cursor := null;
      if p_rules is not null then
        taken := taken || jsonb_build_object(
          v_groups[i], cardinality(v_positions) + coalesce((taken -> v_groups[i])::integer, 0)
        );
      end if;
    end if;
    v_cursors := jsonb_strip_nulls(v_cursors || jsonb_build_object(v_groups[i], v_cursor));
  end loop;
  place := jsonb_build_object('turn', v_turn, 'lanes', v_cursors);
end $$;
