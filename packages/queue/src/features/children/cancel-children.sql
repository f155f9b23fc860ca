-- Cancels the waiting and running children of these jobs, and through their ends those further down.
create or replace function pgqueue.cancel_children(p_ids bigint[]) returns void
language plpgsql strict as $$
begin
  perform pgqueue.cancel_or_hint((
    select array_agg(child_id) from pgqueue.step, unnest(child_ids) child_id where job_id = any (p_ids)
  ));
end $$;

-- Cancels those of the live jobs that it can lock, and leaves a hint for the others. Waiting for one
-- could deadlock with a batch of outcomes. Says whether it has left one.
create or replace function pgqueue.cancel_or_hint(p_ids bigint[], p_in_claim boolean default false) returns boolean
language plpgsql strict as $$
declare
  v_locked bigint[] := array(select id from pgqueue.job where id = any (p_ids) for update skip locked);
begin
  perform pgqueue.cancel_jobs(v_locked);
  return pgqueue.hint_jobs(array(select unnest(p_ids) except select unnest(v_locked)), 'cancel', p_in_claim) <> '{}';
end $$;
