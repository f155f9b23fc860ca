-- Makes the first job of each of these lines its head, unless the line has one. The caller holds the
-- queue's lock, so no two jobs of a line are ever admitted together.
create or replace function pgqueue.admit_heads(p_queue text, p_lines bigint[], p_now timestamptz)
returns void
language plpgsql as $$
declare
  v_watched bigint[];
  v_admitted integer;
begin
  with admitted as (
    update pgqueue.job set
      line_place = 0,
      -- Dated now, the job lands ahead of the cursors.
      run_at = greatest(run_at, p_now),
      gate = pgqueue.gate_for(group_key, run_at, p_now)
    where id = any (array(
      select first.id
      -- In the index's order, which keeps its pages in the processor's cache.
      from (select line from unnest(p_lines) line order by line) l
      cross join lateral (
        select j.id, j.line_place from pgqueue.job j where j.line = l.line order by j.line_place limit 1
      ) first
      where first.line_place > 0
    ))
    returning id, watched
  )
  select count(*), array_agg(id) filter (where watched) into v_admitted, v_watched from admitted;

  if v_admitted > 0 then
    perform pgqueue.wake(p_queue, p_now), pgqueue.announce(v_watched);
  end if;
end $$;
