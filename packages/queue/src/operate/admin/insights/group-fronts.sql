-- When the first ready job of each of a queue's groups was due. Each step jumps to the next group in the
-- index. If `p_deadline` passes before the last, it ends with a row of nulls.
create or replace function pgqueue.group_fronts(p_queue text, p_deadline timestamptz)
returns table (name text, since timestamptz)
language plpgsql stable as $$
declare
  c_hash constant bigint := pgqueue.hash_of(p_queue);
  v_priority integer;
begin
  for v_priority in select priority from pgqueue.lane_fronts(p_queue) group by priority loop
    name := '';
    loop
      select group_key, run_at into name, since from pgqueue.job
      where queue_hash = c_hash and priority = v_priority and group_key > name and group_key > ''
        and gate is null and process_id is null
      order by group_key, run_at limit 1;
      exit when not found;
      return next;
      if clock_timestamp() > p_deadline then
        return query select null, null::timestamptz;
        return;
      end if;
    end loop;
  end loop;
end $$;
