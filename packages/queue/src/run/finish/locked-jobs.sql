-- Which of these jobs have their row, their flow's or their follower's locked by another transaction.
-- Returns a JSON array of ids.
create or replace function pgqueue.locked_jobs(p_ids bigint[]) returns json
language plpgsql :pinned_plans as $$
declare
  v_free bigint[] := array(
    select id from pgqueue.job j
    where id = any (p_ids)
      and (flow_id is null or flow_id = (select id from pgqueue.flow where id = j.flow_id for update skip locked))
      and (follower_id is null or not exists (select from pgqueue.job f where f.id = j.follower_id)
        or follower_id = (select id from pgqueue.job f where f.id = j.follower_id for update skip locked))
    for update skip locked
  );
begin
  return to_json(array(
    select id::text from pgqueue.job where id = any (p_ids)
    except
    select unnest(v_free)::text
  ));
end $$;
