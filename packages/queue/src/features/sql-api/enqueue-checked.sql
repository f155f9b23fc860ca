-- Enqueues one job for a SQL caller, and wakes its queue on commit. `p_options` are from stored_options.
create or replace function pgqueue.enqueue_checked(p_queue text, p_payload json, p_options jsonb)
returns bigint
language plpgsql as $$
declare
  v_now timestamptz := clock_timestamp();
  v_woken text := coalesce(current_setting('nestjs_pg_queue.woken', true), '');
  v_mark text := '<' || to_hex(hashtextextended('pgqueue:wake' || p_queue, 0)) || '>';
  v_id bigint := pgqueue.insert_simple(p_queue, p_payload, p_options, v_now);
begin
  if v_id is null then
    v_id := pgqueue.enqueue_many(p_queue, json_build_array(p_payload), jsonb_build_array(p_options), null)::json
      #>> '{ids,0}';
  end if;

  -- A transaction's first wake-up for a queue covers its later jobs, so a trigger on a million rows
  -- sends one. A rolled-back savepoint takes back the mark along with the notification.
  if strpos(v_woken, v_mark) = 0 then
    perform set_config('nestjs_pg_queue.woken', right(v_woken, 1024) || v_mark, true), pgqueue.wake(p_queue, v_now);
  end if;
  return v_id;
end $$;
