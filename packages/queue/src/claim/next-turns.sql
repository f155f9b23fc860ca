-- The groups whose turn comes after `p_turn` at one priority, and how many jobs each may start.
-- Turns go down the group names and wrap; ungrouped jobs take theirs as the group ''. Going down
-- meets each group's newest index entry first, and so avoids the dead ones at its front.
create or replace function pgqueue.next_turns(
  p_queue text, p_priority integer, p_turn text, p_count integer, p_rules jsonb, p_now timestamptz,
  out groups text[], out allowances integer[], out retry_at timestamptz
)
language plpgsql as $$
declare
  v_group text collate "C" := p_turn;
  v_wrapped boolean := false;
  v_room record;
begin
  groups := '{}';
  allowances := '{}';
  while cardinality(groups) < p_count loop
    if v_group = '' then
      exit when v_wrapped;
      v_wrapped := true;
      select group_key into v_group from pgqueue.job
      where queue = p_queue and priority = p_priority and group_key > ''
        and gate is null and process_id is null
      order by group_key desc
      limit 1;
    else
      select j.group_key into v_group from pgqueue.job j
      where j.queue = p_queue and j.priority = p_priority and j.group_key > '' and j.group_key < v_group
        and j.gate is null and j.process_id is null
      order by j.group_key desc
      limit 1;
    end if;
    v_group := coalesce(v_group, '');
    exit when v_wrapped and v_group < p_turn;

    if p_rules is null or v_group = '' then
      groups := groups || v_group;
      allowances := allowances || null::integer;
    else
      v_room := pgqueue.room(p_queue, v_group, p_rules, p_now);
      retry_at := least(retry_at, v_room.retry_at);
      continue when v_room.allowance <= 0;
      groups := groups || v_group;
      allowances := allowances || v_room.allowance;
    end if;
  end loop;
end $$;
