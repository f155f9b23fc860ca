-- Gives a turn to the lanes that waited at their concurrency limit: those of `p_groups`, or with null all.
create or replace function pgqueue.open_full_lanes(inout state pgqueue.queue_state, p_groups text[])
language plpgsql as $$
declare
  c_full constant jsonb := state.full_lanes;
  v_groups text[];
  v_priorities smallint[];
begin
  if c_full = '{}' then
    return;
  end if;
  select array_agg(name), array_agg(priority::smallint) into v_groups, v_priorities
  from (
    select distinct name from unnest(coalesce(p_groups, array(select jsonb_object_keys(c_full)))) name
  ) given, jsonb_object_keys(c_full -> name) priority;

  state.full_lanes := c_full - coalesce(v_groups, '{}');
  state := pgqueue.open_lanes(state, v_groups, v_priorities);
end $$;
