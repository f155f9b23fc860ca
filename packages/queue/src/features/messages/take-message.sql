-- Moves a locked job's oldest unread message with one of these names into a step, and says whether there
-- was one.
create or replace function pgqueue.take_message(p_id bigint, p_step text, p_names text[]) returns boolean
language plpgsql as $$
begin
  with taken as (
    delete from pgqueue.message
    where ctid = (
      select first.tid from unnest(p_names) wanted (name)
      cross join lateral (
        select ctid as tid, id from pgqueue.message where job_id = p_id and name = wanted.name order by id limit 1
      ) first
      order by first.id limit 1
    )
    returning name, payload
  )
  insert into pgqueue.step (job_id, name, kind, message_name, result)
  select p_id, p_step, 'receive', name, payload from taken;
  return found;
end $$;
