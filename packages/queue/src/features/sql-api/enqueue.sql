-- Public: enqueues one job in the caller's transaction, and returns its id or that of its duplicate.
create or replace function pgqueue.enqueue(queue text, payload json, options json default '{}')
returns bigint
language plpgsql as $$
declare
  v_queue text := pgqueue.checked_queue_name(queue);
  v_options jsonb := pgqueue.stored_options(options, 'enqueue');
begin
  return pgqueue.enqueue_checked(
    v_queue, pgqueue.checked_json(payload, 'The payload for "' || queue || '"', 'INVALID_PAYLOAD'), v_options
  );
end $$;

-- Postgres does not cast jsonb to json implicitly. With overloads for just those two types, a string
-- literal would be ambiguous, and one for text settles that. So the payload and the options of these
-- public functions may each be any of the three.
do $overloads$
declare
  v_template text;
  v_types record;
begin
  foreach v_template in array array[
    'create or replace function pgqueue.enqueue(queue text, payload %s, options %s) returns bigint
       language sql as $$ select pgqueue.enqueue(queue, payload::json, options::json) $$',
    'create or replace function pgqueue.send_to(job_id bigint, name text, payload %s, options %s) returns boolean
       language sql as $$ select pgqueue.send_to(job_id, name, payload::json, options::json) $$',
    'create or replace function pgqueue.publish(topic text, payload %s, options %s) returns table (queue text, id bigint)
       language sql as $$ select * from pgqueue.publish(topic, payload::json, options::json) $$'
  ] loop
    for v_types in
      select * from unnest(array['json', 'jsonb', 'text']) payload, unnest(array['json', 'jsonb', 'text']) options
      where (payload, options) <> ('json', 'json')
    loop
      execute format(
        v_template, v_types.payload, case v_types.options when 'json' then 'json default ''{}''' else v_types.options end
      );
    end loop;
  end loop;
end $overloads$;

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
