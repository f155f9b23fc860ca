-- Postgres's counters for each of our tables. They lag by up to ten seconds, and a crash resets
-- them. Reading them takes no lock.
create or replace function pgqueue.table_stats()
returns table (
  relation oid, toast oid, name text, is_owned boolean,
  live bigint, dead bigint, inserted bigint, deleted bigint, vacuumed_at timestamptz
)
language sql stable as $$
  select
    c.oid, c.reltoastrelid, c.relname::text, pg_has_role(c.relowner, 'usage'),
    pg_stat_get_live_tuples(c.oid), pg_stat_get_dead_tuples(c.oid),
    pg_stat_get_tuples_inserted(c.oid), pg_stat_get_tuples_deleted(c.oid),
    greatest(pg_stat_get_last_vacuum_time(c.oid), pg_stat_get_last_autovacuum_time(c.oid))
  -- pg_class has no index on the schema, and an app may have a great many tables.
  from pg_depend d
  join pg_class c on c.oid = d.objid
  where d.refclassid = 'pg_namespace'::regclass and d.classid = 'pg_class'::regclass
    and d.refobjid = (select relnamespace from pg_class where oid = 'pgqueue.job'::regclass)
    -- The schema may be shared with the app's own tables.
    and c.relkind = 'r' and c.relname = any (:table_names)
$$;
