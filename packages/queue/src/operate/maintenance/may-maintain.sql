-- Whether this role may vacuum a table and rebuild its indexes. Before Postgres 17 only its owner may.
create or replace function pgqueue.may_maintain(p_table oid) returns boolean
language plpgsql stable as $$
begin
  if current_setting('server_version_num')::integer >= 170000 then
    return has_table_privilege(p_table, 'maintain');
  end if;
  return (select pg_has_role(relowner, 'usage') from pg_class where oid = p_table);
end $$;
