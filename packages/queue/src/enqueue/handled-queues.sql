-- The names of the queues that have or have had a handler, as a JSON array.
create or replace function pgqueue.handled_queues() returns json
language plpgsql stable :pinned_plans as $$
begin
  return to_json(array(select queue from pgqueue.policy where group_key = '' and declared <> '{}'));
end $$;
