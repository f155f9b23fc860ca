-- Cancels the waiting and running children of these jobs, and through their ends those further down.
create or replace function pgqueue.cancel_children(p_ids bigint[]) returns void
language plpgsql strict as $$
begin
  perform pgqueue.cancel_or_hint((
    select array_agg(child_id) from pgqueue.step, unnest(child_ids) child_id where job_id = any (p_ids)
  ));
end $$;
