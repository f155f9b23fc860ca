-- A queue's running counts after a job of each of `p_groups` has started (`p_each` is 1) or stopped
-- (-1). A start leaves the total under '' to the claim, which adds all its jobs at once.
create or replace function pgqueue.add_running(
  p_running jsonb, p_counts_groups boolean, p_groups text[], p_each integer
) returns jsonb
language plpgsql as $$
begin
  if p_each < 0 then
    p_running := p_running || jsonb_build_object('', (p_running ->> '')::integer - cardinality(p_groups));
  end if;
  if not p_counts_groups then
    return p_running;
  end if;
  p_running := p_running || coalesce((
    select jsonb_object_agg(name, nullif(coalesce((p_running ->> name)::integer, 0) + p_each * jobs, 0))
    from (select name, count(*)::integer as jobs from unnest(p_groups) name where name <> '' group by name) changes
  ), '{}');
  return case when p_each < 0 then jsonb_strip_nulls(p_running) else p_running end;
end $$;
