-- Tells the claims of their queues that counted jobs have stopped running. The arrays run in parallel.
create or replace function pgqueue.note_stopped(p_queues text[], p_groups text[]) returns void
language plpgsql strict as $$
begin
  insert into pgqueue.lane_hint (queue, stopped)
  select queue, array_agg(group_key) from unnest(p_queues, p_groups) j (queue, group_key) group by queue;
end $$;
