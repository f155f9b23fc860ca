-- The due times and groups of a queue's jobs that are first in their ordering key's line and that no
-- claim has admitted yet, up to `p_limit`. Each such line has a hint. With no worker, hints pile up
-- without end, so this looks into the lines of the longest due jobs, and then into those hinted last.
create or replace function pgqueue.line_fronts(p_queue text, p_now timestamptz, p_limit integer)
returns table (run_at timestamptz, group_key text)
language plpgsql stable as $$
#variable_conflict use_column
declare
  c_most_hinted constant integer := 60000;
  v_due bigint[];
begin
  if not exists (select from pgqueue.order_hint where queue = p_queue) then
    return;
  end if;
  v_due := array(
    select line from (
      select line, run_at from pgqueue.job
      where queue = p_queue and gate = 'order' and run_at <= p_now
      order by run_at limit p_limit
    ) due
    group by line order by min(run_at)
  );

  return query
  select front.run_at, front.group_key::text
  from (
    select unnest(v_due)
    union all (
      select line from (
        select unnest(lines) as line
        from (select lines from pgqueue.order_hint where queue = p_queue order by id desc) newest
        limit c_most_hinted
      ) hinted
      except select unnest(v_due)
    )
  ) l (line)
  cross join lateral (
    select queue, gate, run_at, group_key from pgqueue.job j where j.line = l.line order by j.line_place limit 1
  ) front
  where front.gate = 'order' and front.queue = p_queue
  limit p_limit;
end $$;
