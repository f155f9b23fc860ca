-- Which process maintains the schema.

-- Whether a process is the maintainer, after making it so if there is none. It stays the maintainer as
-- long as it renews its lease, so it needs no session. A process that may vacuum replaces one that may
-- not. Every task is safe to run twice, so a replaced process may finish what it has begun.
create or replace function pgqueue.elect_maintainer(p_process integer) returns boolean
language plpgsql as $$
declare
  v_may_vacuum boolean := pgqueue.may_maintain('pgqueue.job'::regclass);
  v_seen integer := (select process_id from pgqueue.maintainer);
  v_holder record;
begin
  select * into v_holder from pgqueue.live_maintainer;
  if found and (v_holder.process_id = p_process or v_holder.owns_tables or not v_may_vacuum) then
    return v_holder.process_id = p_process;
  end if;

  -- A TRUNCATE of all tables, as test suites run, takes the row away.
  if not exists (select from pgqueue.maintainer) then
    insert into pgqueue.maintainer default values on conflict do nothing;
  end if;

  -- Of several candidates, only the first still finds the maintainer that it saw, which may be null.
  update pgqueue.maintainer set process_id = p_process, owns_tables = v_may_vacuum
  where process_id is not distinct from v_seen
    and exists (select from pgqueue.process p where id = p_process and pgqueue.is_renewing(p));
  return found;
end $$;

-- False once a process has missed three renewals of its lease.
create or replace function pgqueue.is_renewing(p_process pgqueue.process) returns boolean
language sql as $$
  select not p_process.lost
    and p_process.renewed_at > clock_timestamp() - p_process.short_lease_ms * interval '1 ms'
$$;

-- Whether this role may vacuum a table and rebuild its indexes. Before Postgres 17 only its owner may.
create or replace function pgqueue.may_maintain(p_table oid) returns boolean
language plpgsql stable as $$
begin
  if current_setting('server_version_num')::integer >= 170000 then
    return has_table_privilege(p_table, 'maintain');
  end if;
  return (select pg_has_role(relowner, 'usage') from pg_class where oid = p_table);
end $$;
