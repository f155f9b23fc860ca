-- Stores a schedule made at run time, or removes it if `p_schedule` is null. Returns whether that
-- changed anything, or null if the name belongs to a decorator.
create or replace function pgqueue.set_schedule(p_name text, p_schedule jsonb) returns json
language plpgsql :pinned_plans as $$
begin
  if exists (select from pgqueue.leased_declaration where kind = 'schedule' and name = p_name) then
    return null;
  elsif p_schedule is null then
    delete from pgqueue.schedule where name = p_name;
    return to_json(found);
  end if;
  perform pgqueue.store_schedule(p_name, p_schedule, false);
  return 'true';
end $$;
