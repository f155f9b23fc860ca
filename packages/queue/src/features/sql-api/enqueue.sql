-- Public: enqueues one job in the caller's transaction, and returns its id or that of its duplicate.
create or replace function pgqueue.enqueue(queue text, payload json, options json default '{}')
returns bigint
language plpgsql as $$
declare
  v_now timestamptz := clock_timestamp();
  v_given jsonb;
  v_id bigint;
begin
  queue := pgqueue.checked_queue_name(queue);
  -- Text this short is within every limit.
  if (octet_length(payload::text) <= 2 * :max_json_depth) is not true then
    payload := pgqueue.checked_json(payload, 'The payload for "' || queue || '"', 'INVALID_PAYLOAD');
  end if;

  -- The commonest options go straight from their checks to the insert.
  v_given := pgqueue.given_options(options, 'enqueue');
  if pgqueue.has_keys(v_given, :simple_options, '{}') and jsonb_typeof(v_given -> 'unique') is distinct from 'object' then
    v_id := abs(pgqueue.insert_simple(queue, payload, v_now, :simple_arguments));
  end if;
  if v_id is null then
    return pgqueue.enqueue_checked(queue, payload, pgqueue.stored_options(options, 'enqueue'));
  elsif not pgqueue.is_woken(queue) then
    perform pgqueue.wake_once(queue, v_now);
  end if;
  return v_id;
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
begin
  if not pgqueue.is_woken(p_queue) then
    perform pgqueue.wake_once(p_queue, clock_timestamp());
  end if;
  return abs(pgqueue.insert_one(p_queue, p_payload, p_options, clock_timestamp()));
end $$;

-- A transaction's first wake-up for a queue covers its later jobs, so a trigger on a million rows
-- sends one. A rolled-back savepoint takes back the mark along with the notification.
create or replace function pgqueue.wake_once(p_queue text, p_now timestamptz) returns void
language plpgsql as $$
declare
  v_marks text := concat(right(current_setting('nestjs_pg_queue.woken', true), 1024), pgqueue.woken_mark(p_queue));
begin
  perform set_config('nestjs_pg_queue.woken', v_marks, true), pgqueue.wake(p_queue, p_now);
end $$;

create or replace function pgqueue.is_woken(p_queue text) returns boolean
language sql stable as $$
  select (strpos(current_setting('nestjs_pg_queue.woken', true), pgqueue.woken_mark(p_queue)) > 0) is true
$$;

create or replace function pgqueue.woken_mark(p_queue text) returns text
language sql immutable as $$
  select '<' || to_hex(hashtextextended('pgqueue:wake' || p_queue, 0)) || '>'
$$;
