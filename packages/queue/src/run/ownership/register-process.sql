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
    where kind = v_declared.kind and name = v_declared.name and definition = v_declared.definition;
    if not found then
      insert into pgqueue.declaration (kind, name, definition)
      values (v_declared.kind, v_declared.name, v_declared.definition)
      returning id into v_id;
    end if;
    v_declaration_ids := v_declaration_ids || v_id;
  end loop;

  -- After a failover, a sequence could give the id of a process that is still running to a new one.
  loop
    insert into pgqueue.process (id, lease_ms, short_lease_ms, details, declaration_ids)
    overriding system value
    values (
      1 + (hashtext(gen_random_uuid()::text) & 1073741823), p_lease_ms, p_short_lease_ms, p_details,
      v_declaration_ids
    )
    on conflict do nothing
    returning id into v_id;
    exit when found;
  end loop;

  perform pgqueue.apply_declarations();
  return v_id;
end $$;
