-- Settles those of `p_ids` that a process still owns although its attempts at them are over. One
-- that completeWith has marked completes. For any other, the database has lost a commit in a crash
-- or a failover, and the job runs again. Returns how many there were.
create or replace function pgqueue.settle_owned(p_process integer, p_tickets bigint[], p_ids bigint[])
returns integer
language plpgsql as $$
declare
  v_marked bigint[];
  v_lost bigint[];
  v_settled integer := 0;
begin
  select array_agg(id) filter (where completion is not null), array_agg(id) filter (where completion is null)
  into v_marked, v_lost
  from pgqueue.job
  where id = any (p_ids) and process_id = p_process and ticket = any (p_tickets);

  if v_marked is not null then
    v_settled := pgqueue.end_jobs(v_marked, 'completed', p_process, p_tickets);
  end if;
  if v_lost is not null then
    v_settled := v_settled + pgqueue.return_jobs(p_process, p_tickets, (
      select jsonb_object_agg(id, jsonb_build_object('error', jsonb_build_object(
        'name', 'PgQueueError',
        'code', 'JOB_LOST',
        'message', 'The database lost the outcome of this attempt, as a crash or a failover can.'
      )))
      from unnest(v_lost) id
    ));
  end if;
  return v_settled;
end $$;
