-- Makes the first job of each of these lines its head, unless the line has one. The caller holds the
-- queue's lock, so no two jobs of a line are ever admitted together.
create or replace function pgqueue.admit_heads(p_queue text, p_lines bigint[], p_now timestamptz)
returns void
language plpgsql as $$
declare
  v_firsts tid[];
  v_watched bigint[];
  v_grouped bigint[];
  v_admitted integer;
begin
  loop
    v_firsts := array(
      select first.tid
      -- Sorting the lines makes the look-ups go through job_order in order, which is faster. The result
      -- does not depend on it.
      from (select distinct line from unnest(p_lines) line order by line) l
      cross join lateral (
        select j.ctid as tid, j.line_place from pgqueue.job j
        where j.line = l.line order by j.line_place limit 1
      ) first
      where first.line_place > 0
    );
    exit when v_firsts = '{}';

    with admitted as (
      update pgqueue.job set
        line_place = 0,
        -- With a `run_at` of now, the job is after every worker's cursor, so no claim skips it.
        run_at = greatest(run_at, p_now),
        gate = pgqueue.gate_for(group_key, run_at, p_now)
      where ctid = any (v_firsts)
      returning id, watched, group_key
    )
    select count(*), array_agg(id) filter (where watched), array_agg(id) filter (where group_key <> '')
    into v_admitted, v_watched, v_grouped
    from admitted;

    perform pgqueue.wake(p_queue, p_now), pgqueue.announce(v_watched), pgqueue.hint_lanes(v_grouped);
    -- A job that was changed or cancelled meanwhile has left its tid and was not admitted, so look
    -- again.
    exit when v_admitted = cardinality(v_firsts);
  end loop;
end $$;
