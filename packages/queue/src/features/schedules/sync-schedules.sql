-- Applies schedule_changes. Its lock keeps processes from registering or retiring meanwhile, so it
-- never stores declarations that are out of date.
create or replace function pgqueue.sync_schedules() returns void
language plpgsql :pinned_plans as $$
declare
  v_change record;
begin
  perform pg_advisory_xact_lock(hashtext('pgqueue:declarations'), 0);
  for v_change in select * from pgqueue.schedule_changes() loop
    case v_change.action
      when 'store' then
        perform pgqueue.store_schedule(v_change.name, v_change.definition, true);
      when 'end' then
        delete from pgqueue.schedule where name = v_change.name and declaration is not null;
      when 'rest' then
        update pgqueue.schedule set undeclared_at = now()
        where name = v_change.name and declaration is not null;
    end case;
  end loop;
end $$;
