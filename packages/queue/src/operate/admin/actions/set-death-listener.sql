-- Stores that `p_queue` gets a job for each death in `p_deaths_of`, or with null forgets it. Returns
-- whether that changed anything.
create or replace function pgqueue.set_death_listener(p_queue text, p_deaths_of text) returns json
language plpgsql :pinned_plans as $$
begin
  if p_deaths_of is null then
    delete from pgqueue.death_listener where queue = p_queue;
  else
    insert into pgqueue.death_listener (queue, deaths_of) values (p_queue, p_deaths_of) on conflict do nothing;
  end if;
  return to_json(found);
end $$;
