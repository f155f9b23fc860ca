-- Brings the groups' running counts up to date: it adds the jobs in `state.started`, and takes off
-- one for each of `p_stopped`. Rebuilding the counts is slow, so starts wait until someone reads them.
create or replace function pgqueue.update_running(inout state pgqueue.queue_state, p_stopped text[])
language plpgsql as $$
declare
  c_running constant jsonb := state.running;
begin
  if c_running is not null and (state.started is not null or p_stopped is not null) then
    state.running := jsonb_strip_nulls(c_running || coalesce((
      select jsonb_object_agg(name, nullif(coalesce((c_running ->> name)::integer, 0) + jobs, 0))
      from (
        select name, sum(change) as jobs
        from (select unnest(state.started), 1 union all select unnest(p_stopped), -1) j (name, change)
        where name <> ''
        group by name
        having sum(change) <> 0
      ) changes
    ), '{}'));
  end if;
  state.started := null;
end $$;
