-- Tells their parents how children have ended. A child that is retried by hand counts only once.
create or replace function pgqueue.children_on_end(p_ended jsonb) returns void
language plpgsql as $$
declare
  v_parent_ids bigint[];
begin
  if not p_ended @? '$[*].parent_id' then
    return;
  end if;
  with ended as (
    select * from jsonb_to_recordset(p_ended)
      as e (id bigint, parent_id bigint, parent_step text, state text, result jsonb, error text)
    -- `offset 0` keeps this a look-up by key. The step is gone if its parent is.
    where exists (select from pgqueue.step where job_id = e.parent_id and name = e.parent_step offset 0)
  ), stored as (
    insert into pgqueue.child_outcome (parent_id, job_id, state, result, error)
    select
      parent_id, id, state, case when state = 'completed' then pgqueue.result_of(result) end,
      case state when 'completed' then result ->> 'error' when 'dead' then error end
    from ended
    on conflict do nothing
    returning job_id
  ), counted as (
    insert into pgqueue.child_count (parent_id, step, completed, dead, cancelled)
    select
      parent_id, parent_step, count(*) filter (where state = 'completed'),
      count(*) filter (where state = 'dead'), count(*) filter (where state = 'cancelled')
    from ended
    -- With `is true` this is one hashed look-up for each child, whatever the planner's estimates.
    where (id in (select job_id from stored)) is true
    group by parent_id, parent_step
    returning parent_id
  )
  select array_agg(distinct parent_id) into v_parent_ids from counted;

  perform pgqueue.resume_jobs(v_parent_ids, false);
  -- Watched or not: a parent need not be locked here, so a watch may begin before this commits.
  perform pgqueue.announce(v_parent_ids);
  -- A dead parent may be retried, run and park before this transaction commits.
  insert into pgqueue.job_hint (queue, job_id, move)
  select queue, id, 'resume' from pgqueue.dead_job where id = any (v_parent_ids) and must_compensate is not true;
end $$;
