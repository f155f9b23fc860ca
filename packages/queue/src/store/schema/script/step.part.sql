do $migrate$
declare
  v_wanted jsonb := :wanted;
  v_give_up_at timestamptz := clock_timestamp() + :patience_ms * interval '1 ms';
  v_lock_timeout text := current_setting('lock_timeout');
  v_jit text := current_setting('jit');
  v_row jsonb;
  v_state jsonb;
  v_manifest jsonb;
  v_detail text;
begin
loop
begin
-- Enqueues would queue behind a wait for a table, so it is short, and the step starts again.
perform set_config('lock_timeout', '250ms', true);
-- A large catalog makes the queries here look costly, and compiling one takes seconds.
perform set_config('jit', 'off', true);
perform pg_advisory_xact_lock(hashtext('pgqueue:migrate'), 0);

if to_regclass('pgqueue.installed') is not null then
  select to_jsonb(i) into v_row from pgqueue.installed i;
end if;
execute $state$
:read_state$state$ into v_state using v_wanted, v_row;
if v_state ->> 'refusal' is not null then
  raise exception 'The queue schema ":schema" %', v_state ->> 'refusal' using errcode = 'PQ001';
end if;

v_manifest := coalesce(
  nullif(v_state -> 'manifest', 'null'),
  '{"revision": 0, "tables": [], "views": [], "functions": {}}'
);
if not (v_state ->> 'hasTables')::boolean then
  -- Even "if not exists" needs the right to create schemas, so look first.
  if not exists (select from pg_namespace where nspname = ':schema') then
    create schema ":schema";
  end if;
  -- A test suite that drops every table leaves these behind.
  if v_state -> 'manifest' <> 'null' then
    drop sequence if exists :sequences;
  end if;
  v_manifest := v_manifest || '{"revision": 0, "files": []}';
end if;

:work
if v_manifest <> v_state -> 'manifest' then
  v_manifest := v_manifest || jsonb_build_object('tables', array(
    select name from jsonb_array_elements_text((v_manifest -> 'tables') || (v_wanted -> 'tables')) name
    where to_regclass(format('%I.%I', ':schema', name)) is not null
    group by name
  ));
  if to_regtype('pgqueue.installed_manifest') is null then
    create domain pgqueue.installed_manifest as jsonb;
  end if;
  execute format('alter domain pgqueue.installed_manifest set default %L', v_manifest);
end if;
perform set_config('lock_timeout', v_lock_timeout, true), set_config('jit', v_jit, true);
return;

exception
  when lock_not_available or deadlock_detected then
    if clock_timestamp() >= v_give_up_at then
      raise;
    end if;
    perform pg_sleep(0.25 + random() / 2);
  when dependent_objects_still_exist then
    get stacked diagnostics v_detail = pg_exception_detail;
    raise exception 'The queue schema ":schema" must drop something that your own objects use: %. Drop those, migrate, and create them again.',
      v_detail using errcode = 'PQ001';
  when duplicate_function then
    raise exception 'The queue schema ":schema" holds a function that the queue did not make: %. Rename it, or give the queue a schema of its own.',
      sqlerrm using errcode = 'PQ001';
end;
end loop;
end $migrate$;
