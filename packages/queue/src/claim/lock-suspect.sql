-- Locks the first due suspect that its group's rules let start.
create or replace function pgqueue.lock_suspect(p_queue text, p_rules jsonb, p_now timestamptz)
returns tid[]
language plpgsql as $$
begin
  return array(
    select ctid from pgqueue.job
    where queue = p_queue and gate = 'suspect' and run_at <= p_now and process_id is null
      and (
        p_rules is null or group_key = ''
        or coalesce((select allowance from pgqueue.room(p_queue, job.group_key, p_rules, p_now)), 1) > 0
      )
    order by run_at
    limit 1
    for update skip locked
  );
end $$;
