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
