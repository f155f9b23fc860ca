-- Locks up to `p_limit` due jobs of a priority at which lanes have turns. The jobs in no group share
-- one turn. With `more`, lower priorities must wait. `rated` says that a group's rate limit counted jobs.
create or replace function pgqueue.lock_in_turns(
  inout state pgqueue.queue_state, p_priority integer, p_now timestamptz, p_limit integer, p_free integer,
  p_bytes bigint, p_max_attempts integer, p_has_group_rules boolean, p_start_by timestamptz,
  inout priority_cursors jsonb,
  out tids tid[], out bytes bigint, out cut boolean, out more boolean, out rated boolean, out missed boolean
)
language plpgsql as $$
declare
  -- A large claim is over within milliseconds, so longer turns in it are fair enough, and cheaper.
  c_most_sharing constant integer := 64;
  c_deadline constant timestamptz := clock_timestamp() + interval '100 ms';
  c_key constant text := p_priority;
  -- Where all groups have the same limits and no rate, their room needs no look-up.
  c_are_alike constant boolean := not (p_has_group_rules or state.limits ? 'groupRateLimit');
  v_has_ungrouped boolean := true;
  v_lanes integer;
  v_last_turn bigint;
  v_share integer;
  v_spare integer := 0;
  v_ungrouped record;
  v_visit record;
begin
  tids := '{}';
  bytes := 0;
  cut := false;
  rated := false;
  missed := false;
  loop
    select count(*), max(turn) into v_lanes, v_last_turn
    from (
      select turn from pgqueue.lane
      where queue_hash = pgqueue.hash_of(state.queue) and queue = state.queue and priority = p_priority
        and turn > (state.turns -> c_key ->> 0)::bigint
      order by turn
      limit least(p_limit - cardinality(tids), c_most_sharing)
    ) next_lanes;
    v_share := ceil((p_limit - cardinality(tids)) / greatest(v_lanes, 1.0));

    if v_has_ungrouped and (v_lanes = 0 or (state.turns -> c_key ->> 1)::bigint < v_last_turn) then
      v_ungrouped := pgqueue.lock_ungrouped(
        state.queue, p_priority, p_now, v_share, p_free - cardinality(tids), p_bytes - bytes, p_max_attempts,
        priority_cursors
      );
      tids := tids || v_ungrouped.tids;
      bytes := bytes + v_ungrouped.bytes;
      cut := v_ungrouped.cut;
      priority_cursors := v_ungrouped.priority_cursors;
      v_has_ungrouped := v_ungrouped.more;
      state.turns := jsonb_set(state.turns, array[c_key, '1'], to_jsonb(pgqueue.turn_of(state.round + 1, true, 0)));
    end if;
    more := cut or cardinality(tids) = p_limit;
    if v_lanes = 0 then
      state.turns := state.turns - c_key;
    end if;
    exit when more or v_lanes = 0;

    if state.started is not null then
      state := pgqueue.update_running(state, null);
    end if;
    v_visit := pgqueue.visit_lanes(
      state, p_priority, p_now, p_limit - cardinality(tids), v_share, v_spare, p_free - cardinality(tids),
      p_bytes - bytes, p_max_attempts, c_are_alike
    );
    -- Lanes that give nothing come in crowds, as when thousands of groups have been paused.
    v_spare := least(4 * v_spare + 2, 2000);
    state := v_visit.state;
    tids := tids || v_visit.tids;
    bytes := bytes + v_visit.bytes;
    cut := v_visit.cut;
    missed := missed or v_visit.missed;
    -- The next visit to a group must find these jobs counted.
    state.started := case when state.running is not null then v_visit.groups end;
    if v_visit.groups is not null and not c_are_alike then
      rated := pgqueue.count_starts(state.queue, v_visit.groups, state.limits, p_start_by, 1) or rated;
    end if;
    more := cut or cardinality(tids) = p_limit or clock_timestamp() > c_deadline;
    exit when more;
  end loop;
end $$;
