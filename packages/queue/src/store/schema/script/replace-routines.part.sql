-- Makes our functions and views those of the source. What can be replaced in place is, so that
-- users' objects that depend on it go on working. The rest is renamed out of the way, and dropped
-- once our views have let go of it. Nothing is dropped with "cascade".
declare
  v_functions text := $functions$
:functions$functions$;
  v_views text[] := :views;
  v_check_bodies text := current_setting('check_function_bodies');
  v_existing oid[] := array(select oid from (:functions_in_schema) f);
  v_new jsonb;
  v_old record;
  v_view text[];
  v_view_id regclass;
  v_options text;
  -- What was renamed: {kind, id, name, acl}.
  v_retired jsonb := '[]';
  v_grantee text;
  v_grant text;
begin
if (v_state ->> 'hasOtherRoutines')::boolean or (v_state ->> 'hasEditedRoutines')::boolean
  or v_state -> 'lostRoutines' <> '[]' or v_state -> 'pendingFiles' <> '[]'
then
  -- Functions refer to each other in no particular order.
  perform set_config('check_function_bodies', 'off', true);

  -- A trial that is rolled back shows what the source defines, and fails rather than replace a
  -- user's function of the same signature.
  begin
    for v_old in select oid from (:functions_in_schema) f where v_manifest -> 'functions' ? signature loop
      execute format('alter function %s rename to %I', v_old.oid::regprocedure, 'retired_' || v_old.oid);
    end loop;
    execute replace(v_functions, 'create or replace function', 'create function');
    select jsonb_object_agg(signature, jsonb_build_object(
      'hash', body_hash, 'defaults', pronargdefaults,
      'shape', concat(pg_get_function_result(oid), proargnames, proallargtypes)
    )) into v_new
    from (:functions_in_schema) f where oid <> all (v_existing);
    raise sqlstate 'PQ000';
  exception when sqlstate 'PQ000' then
    null;
  end;

  for v_old in
    select * from (:functions_in_schema) f
    where v_manifest -> 'functions' ? signature and (
      v_new -> signature ->> 'shape' = concat(pg_get_function_result(oid), proargnames, proallargtypes)
      and (v_new -> signature -> 'defaults')::integer >= pronargdefaults
    ) is not true
  loop
    execute format('alter function %s rename to %I', v_old.oid::regprocedure, 'retired_' || v_old.oid);
    v_retired := v_retired || jsonb_build_object(
      'kind', 'function', 'id', v_old.oid, 'name', v_old.proname,
      'acl', coalesce(v_old.proacl, acldefault('f', v_old.proowner))::text
    );
  end loop;
  execute v_functions;

  foreach v_view slice 1 in array v_views || array(
    select array[name, null] from jsonb_array_elements_text(v_manifest -> 'views') name
    where not v_wanted -> 'views' ? name
  ) loop
    v_view_id := to_regclass(format('%I.%I', ':schema', v_view[1]));
    select coalesce(relacl, acldefault('r', relowner))::text as acl, reloptions into v_old
    from pg_class where oid = v_view_id;
    begin
      if v_view[2] is not null then
        execute v_view[2];
      elsif v_view_id is not null then
        raise invalid_table_definition;
      end if;
    exception when invalid_table_definition then
      execute format('alter view %s rename to %I', v_view_id, 'retired_' || v_view_id::oid);
      v_retired := v_retired || jsonb_build_object(
        'kind', 'view', 'id', v_view_id::oid, 'name', v_view[1], 'acl', v_old.acl
      );
      execute coalesce(v_view[2], '');
    end;
    -- Replacing a view resets options such as security_invoker.
    v_options := array_to_string(v_old.reloptions, ', ');
    if v_view[2] is not null and v_options <> '' then
      execute format('alter view %I.%I set (%s)', ':schema', v_view[1], v_options);
    end if;
  end loop;

  -- What takes the name of a retired object takes its grants too, in place of the default ones.
  for v_old in
    select distinct on (successor.target) successor.*, retired.acl::aclitem[] as old_acl
    from jsonb_to_recordset(v_retired) retired (kind text, name text, acl text)
    join (
      select 'function', proname, 'function ' || oid::regprocedure, proowner, coalesce(proacl, acldefault('f', proowner))
      from (:functions_in_schema) f where oid <> all (v_existing)
      union all
      select 'view', relname, 'table ' || oid::regclass, relowner, relacl
      from pg_class where relnamespace = (select oid from pg_namespace where nspname = ':schema')
    ) successor (kind, name, target, owner, acl) using (kind, name)
  loop
    for v_grantee, v_grant in
      select case grantee when 0 then 'public' else grantee::regrole::text end, template
      from (
        select 1 as position, grantee, 'revoke all on %s from %s' as template from aclexplode(v_old.acl)
        union all
        select 2, grantee, 'grant ' || privilege_type || ' on %s to %s'
          || case when is_grantable then ' with grant option' else '' end
        from aclexplode(v_old.old_acl)
      ) change
      where grantee <> v_old.owner order by position
    loop
      execute format(v_grant, v_old.target, v_grantee);
    end loop;
  end loop;

  for v_old in
    select kind, string_agg(case kind when 'view' then id::regclass::text else id::regprocedure::text end, ', ') as names
    from jsonb_to_recordset(v_retired) retired (kind text, id oid)
    group by kind order by kind desc
  loop
    execute format('drop %s %s', v_old.kind, v_old.names);
  end loop;
  perform set_config('check_function_bodies', v_check_bodies, true);

  v_manifest := (v_manifest - 'building') || jsonb_build_object(
    'schema', ':schema',
    'revision', :revision,
    'oldestSupportedRevision', :oldest_supported_revision,
    'checksum', v_wanted -> 'checksum',
    -- Earlier builds of this revision. Their pods must not put their functions back on a restart.
    'replacedChecksums', case (v_manifest -> 'revision')::integer
      when :revision then ((v_manifest -> 'replacedChecksums') || (v_manifest -> 'checksum')) - (v_wanted ->> 'checksum')
      else '[]'
    end,
    'views', v_wanted -> 'views',
    'functions', (select jsonb_object_agg(key, value -> 'hash') from jsonb_each(v_new))
  );
end if;
end;
