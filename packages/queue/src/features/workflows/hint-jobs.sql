-- Leaves it to the next claims of their queues to 'resume' or 'cancel' these jobs, and returns the ids of
-- those that have not ended. It wakes nobody for a claim, which knows to come back.
create or replace function pgqueue.hint_jobs(p_ids bigint[], p_action text, p_in_claim boolean) returns bigint[]
language plpgsql as $$
declare
  v_queue record;
  v_hinted bigint[] := '{}';
begin
  for v_queue in select queue, array_agg(id) as ids from pgqueue.job where id = any (p_ids) group by queue loop
    insert into pgqueue.order_hint (queue, lines, resume_ids, cancel_ids)
    values (
      v_queue.queue, '{}',
      case when p_action = 'resume' then v_queue.ids end, case when p_action = 'cancel' then v_queue.ids end
    );
    perform pgqueue.wake(v_queue.queue, clock_timestamp()) where not p_in_claim;
    v_hinted := v_hinted || v_queue.ids;
  end loop;
  return v_hinted;
end $$;
