-- Who keeps vacuum from removing dead rows.

-- Everything that keeps vacuum from removing this database's dead rows, with the oldest transaction
-- id that it needs. For an ordinary role, other roles' sessions have a null `state` and `started_at`.
create or replace function pgqueue.horizon_holders()
returns table (
  kind text, pid integer, name text, state text, started_at timestamptz,
  xid bigint, is_own_xid boolean
)
language plpgsql stable as $$
declare
  v_next bigint := pgqueue.next_xid();
  v_database oid := (select oid from pg_database where datname = current_database());
begin
  return query
  with holder (kind, pid, name, state, started_at, own_xid, snapshot_xid) as (
    select
      case
        -- Only a WAL sender has a snapshot and no database.
        when a.datid is null then 'standby'
        when a.state like 'idle in transaction%' then 'idleInTransaction'
        else 'transaction'
      end,
      a.pid, nullif(a.application_name, ''), a.state, a.xact_start, a.backend_xid,
      -- Another database's snapshots do not count, but its writers are in every snapshot here.
      case when a.datid is null or a.datid = v_database then a.backend_xmin end
    from pg_stat_get_activity(null) a
    where a.pid <> pg_backend_pid()
      and a.pid not in (select v.pid from pg_stat_get_progress_info('VACUUM') v)
    union all
    select 'slot', s.active_pid, s.slot_name::text, case when not s.active then 'inactive' end,
      null, null, s.xmin
    from pg_replication_slots s
    union all
    -- It holds back the system catalogs and freezing, but not our tables.
    select 'logicalSlot', s.active_pid, s.slot_name::text, case when not s.active then 'inactive' end,
      null, null, s.catalog_xmin
    from pg_replication_slots s
    union all
    select 'preparedTransaction', null, p.gid, null, p.prepared, p.transaction, null
    from pg_prepared_xacts p
  )
  select h.kind, h.pid, h.name, h.state, h.started_at,
    v_next - greatest(age(h.own_xid), age(h.snapshot_xid)) + age(v_next::text::xid8::xid),
    age(h.own_xid) >= coalesce(age(h.snapshot_xid), age(h.own_xid)) and h.own_xid is not null
  from holder h
  where h.own_xid is not null or h.snapshot_xid is not null;
end $$;

-- The ten that have held the vacuum horizon longest, as a JSON array of HorizonHolder.
create or replace function pgqueue.describe_holders() returns json
language sql stable as $$
  with holder as materialized (select * from pgqueue.horizon_holders())
  select coalesce(json_agg(described), '[]')
  from (
    select
      h.kind, h.pid, h.name, h.state,
      greatest(0, pgqueue.next_xid() - h.xid) as "transactionsBehind",
      h.started_at is not null as exact,
      round(1000 * date_part('epoch', clock_timestamp() - coalesce(
        h.started_at, (select marked_at from pgqueue.maintainer where h.xid < marked_xid)
      ))) as "heldMs"
    from holder h
    -- Every snapshot needs the oldest writer's id. Without a start time, blame only the writer.
    where h.started_at is not null or h.is_own_xid
      or h.xid not in (select xid from holder where is_own_xid)
    order by "heldMs" desc nulls last, h.xid
    limit 10
  ) described
$$;

-- The first transaction id that this statement cannot see, as a number that never wraps around.
create or replace function pgqueue.next_xid() returns bigint
language sql stable as $$
  select pg_snapshot_xmax(pg_current_snapshot())::text::bigint
$$;
