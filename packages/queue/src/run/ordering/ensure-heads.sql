-- Makes sure that lines which a job has joined or left get a head. `p_queues` has the queue of each
-- line. With `p_at_once` it admits the heads itself if it gets the queue's lock, which spares the next
-- claim that work. The lock lasts until commit, so only a statement that commits right away may ask for
-- that. Otherwise it leaves a hint for the next claim.
create or replace function pgqueue.ensure_heads(p_queues text[], p_lines bigint[], p_at_once boolean)
returns void
language plpgsql as $$
declare
  v_queue text;
  v_lines bigint[];
begin
  for v_queue, v_lines in
    select queue, array_agg(line) from unnest(p_queues, p_lines) l (queue, line) group by queue order by queue
  loop
    if p_at_once and pgqueue.try_queue_lock(v_queue) then
      perform pgqueue.admit_heads(v_queue, v_lines, clock_timestamp());
    else
      insert into pgqueue.order_hint (queue, lines) values (v_queue, v_lines);
      perform pgqueue.wake(v_queue, clock_timestamp());
    end if;
  end loop;
end $$;
