-- Public: enqueues one job in the caller's transaction, and returns its id or that of its duplicate.
create or replace function pgqueue.enqueue(queue text, payload json, options json default '{}')
returns bigint
language plpgsql as $$
declare
  v_woken text := coalesce(current_setting('nestjs_pg_queue.woken', true), '');
  v_mark text := '<' || to_hex(hashtextextended('pgqueue:wake' || queue, 0)) || '>';
  v_options jsonb;
  v_sender text;
begin
  perform pgqueue.check_queue_name(queue);
  if options::text <> '{}' then
    v_options := jsonb_build_array(pgqueue.stored_options(options));
  end if;
  perform pgqueue.check_json(payload, 'The payload for "' || queue || '"', 'INVALID_PAYLOAD');

  -- A transaction's first wake-up for a queue covers its later jobs, so a trigger on a million rows
  -- sends one. A rolled-back savepoint takes back the mark along with the notification.
  if strpos(v_woken, v_mark) = 0 then
    v_sender := '';
    perform set_config('nestjs_pg_queue.woken', right(v_woken, 1024) || v_mark, true);
  end if;
  return pgqueue.enqueue_many(queue, json_build_array(payload), v_options, v_sender)::json #>> '{ids,0}';
end $$;

-- Postgres does not cast jsonb to json implicitly. With overloads for just those two types, a string
-- literal would be ambiguous, and one for text settles that. So each of the two arguments may be any of
-- the three.
do $overloads$
declare
  v_types record;
begin
  for v_types in
    select * from unnest(array['json', 'jsonb', 'text']) payload, unnest(array['json', 'jsonb', 'text']) options
    where (payload, options) <> ('json', 'json')
  loop
    execute format(
      'create or replace function pgqueue.enqueue(queue text, payload %s, options %s) returns bigint
       language sql as $$ select pgqueue.enqueue(queue, payload::json, options::json) $$',
      v_types.payload, case v_types.options when 'json' then 'json default ''{}''' else v_types.options end
    );
  end loop;
end $overloads$;
