-- Starts a lease. `p_declarations` is [{kind, name, definition}, ...]. Returns the process's id.
create or replace function pgqueue.register_process(
  p_lease_ms bigint, p_short_lease_ms bigint, p_details jsonb, p_declarations jsonb
) returns integer
language plpgsql set lock_timeout = '5s' as $$
declare
  v_declared record;
  v_id integer;
  v_declaration_ids integer[] := '{}';
begin
  perform pg_advisory_xact_lock(hashtext('pgqueue:declarations'), 0);
  for v_declared in
    select * from jsonb_to_recordset(p_declarations) d (kind text, name text, definition jsonb)
  loop
    select id into v_id from pgqueue.declaration
    where kind = v_declared.kind and name = v_declared.name
      and md5(definition::text) = md5(v_declared.definition::text);
    if not found then
      insert into pgqueue.declaration (kind, name, definition)
      values (v_declared.kind, v_declared.name, v_declared.definition)
      returning id into v_id;
    end if;
    v_declaration_ids := v_declaration_ids || v_id;
  end loop;

  insert into pgqueue.process (lease_ms, short_lease_ms, details, declaration_ids)
  values (p_lease_ms, p_short_lease_ms, p_details, v_declaration_ids)
  returning id into v_id;

  perform pgqueue.apply_declarations();
  return v_id;
end $$;
