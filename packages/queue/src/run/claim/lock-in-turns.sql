-- Locks up to `p_limit` due jobs of a priority at which groups have work, taking from each lane in turn
-- its share. `taken` counts, by group, what this claim has locked at more urgent priorities. `more`
-- means that this priority may have jobs left, so less urgent ones must wait. See lock_ready for the
-- rest.
create or replace function pgqueue.lock_in_turns(
  p_queue text, p_priority integer, p_now timestamptz, p_limit integer, p_free integer,
  p_bytes bigint, p_max_attempts integer, p_last_group text, p_rules jsonb, inout priority_cursors jsonb, inout taken jsonb,
  out tids tid[], out bytes bigint, out cut boolean, out more boolean, out retry_at timestamptz
)
language plpgsql as $$
declare
  -- When a claim visits more groups than this, each has few dead index entries, so none gets a cursor.
  c_most_followed constant integer := 32;
  v_turn text := priority_cursors ->> 'turn';
  v_cursors jsonb := priority_cursors -> 'lanes';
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
  from pgqueue.next_turns(p_queue, p_priority, p_last_group, v_turn, p_limit, p_rules, taken, p_now);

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
      -- The lane gave its whole share, so it may have more. If its limit is why it stopped, the next
      -- claim leaves it out and goes on to less urgent priorities.
      more := true;
    elsif i = v_reached and v_is_full then
      -- The claim filled up during this group's turn. The group goes first next time, or else it could
      -- be the one that gets less in every claim.
      v_turn := coalesce(v_groups[i - 1], v_turn);
    elsif v_groups[i] = '' then
      v_cursor := pgqueue.cursor_when_drained(v_cursor, p_now);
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
  priority_cursors := jsonb_build_object('turn', v_turn, 'lanes', v_cursors);
end $$;
