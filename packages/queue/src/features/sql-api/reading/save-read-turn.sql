-- Stores which group had the last turn, for the next read. The lanes' cursors are dropped, because
-- readers get no wake-ups that would rewind them for a job that commits late. A reader never waits for
-- another here, and writes nothing for a queue without groups.
create or replace function pgqueue.save_read_turn(p_queue text, p_cursors jsonb) returns void
language plpgsql as $$
declare
  v_turns jsonb := coalesce((
    select jsonb_object_agg(key, value || '{"lanes": {}}')
    from (
      select * from jsonb_each(p_cursors) where value ->> 'turn' <> '' order by key::integer limit 32
    ) turns
  ), '{}');
begin
  if v_turns = coalesce((select cursors from pgqueue.read_turn where queue = p_queue), '{}') then
    return;
  end if;
  if pg_try_advisory_xact_lock(hashtext('pgqueue:read-turn'), hashtext(p_queue)) then
    insert into pgqueue.read_turn (queue, cursors) values (p_queue, v_turns)
    on conflict (queue) do update set cursors = excluded.cursors;
  end if;
end $$;
