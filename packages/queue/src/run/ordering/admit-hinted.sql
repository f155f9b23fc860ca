-- Gives heads to the lines named by a queue's oldest hints. A hint is a row of order_hint that says
-- that some lines may lack a head. It commits with the change that made it necessary, so none is
-- missed. The caller holds the queue's lock. Returns whether hints are left.
create or replace function pgqueue.admit_hinted(p_queue text, p_now timestamptz) returns boolean
language plpgsql as $$
declare
  c_most_lines constant integer := 4000;
  v_lines bigint[];
  v_first_id bigint;
begin
  with hint as (
    delete from pgqueue.order_hint
    where queue = p_queue and id = any (array(
      select id from (
        select id, sum(size) over (order by id) - size as lines_before
        from (
          select id, cardinality(lines) as size from pgqueue.order_hint
          where queue = p_queue order by id limit 500
        ) oldest
      ) counted
      -- Hints often name the same lines, and reading a hint is far cheaper than checking its lines. So
      -- this reads more than it will check, and puts the rest back below without duplicates.
      where lines_before < 8 * c_most_lines
    ))
    returning id, lines
  )
  select array_agg(line order by id), min(id) into v_lines, v_first_id
  from (select line, min(id) as id from hint, unnest(hint.lines) line group by line) hinted;

  if cardinality(v_lines) > c_most_lines then
    insert into pgqueue.order_hint (queue, id, lines) overriding system value
    values (p_queue, v_first_id, v_lines[c_most_lines + 1:]);
  end if;
  perform pgqueue.admit_heads(p_queue, v_lines[:c_most_lines], p_now);
  return exists (select from pgqueue.order_hint where queue = p_queue);
end $$;
