-- Autovacuum gives up a table only to someone who has waited a second for it. This lock can wait
-- that long, since no read or write queues behind it.
declare
  v_table regclass;
begin
  if v_state -> 'pendingFiles' ?| :files then
    perform set_config('lock_timeout', '1500ms', true);
    for v_table in
      select id from unnest(:tables) name, to_regclass(format('%I.%I', ':schema', name)) id
      where id is not null
    loop
      execute format('lock table %s in share update exclusive mode', v_table);
    end loop;
    perform set_config('lock_timeout', '250ms', true);
  end if;
end;
