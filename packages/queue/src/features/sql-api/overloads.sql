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
