-- How large our tables are, and how large they need to be.

-- Each of our tables and its indexes, with the size that it has and the size that it needs.
create or replace function pgqueue.table_sizes() returns json
language plpgsql set lock_timeout = '1s' set jit = off as $$
begin
  return (
    select json_agg(json_build_object(
      'name', t.name,
      'liveRows', t.live,
      'deadRows', t.dead,
      'bytes', pg_relation_size(t.relation),
      'neededBytes', pgqueue.needed_bytes(t.relation),
      'toastBytes', coalesce(pg_relation_size(t.toast), 0),
      'lastVacuumAt', to_char(t.vacuumed_at at time zone 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS"Z"'),
      'indexes', array(
        select json_build_object(
          'name', c.relname,
          'bytes', pg_relation_size(c.oid),
          'neededBytes', pgqueue.needed_bytes(t.relation, c.oid),
          'valid', i.indisvalid,
          -- While the index that decides an ON CONFLICT is rebuilt, that statement can fail with a
          -- duplicate key. Ours are the unique indexes of several columns.
          'rebuildable', not i.indisunique or i.indnatts = 1
        )
        from pg_index i
        join pg_class c on c.oid = i.indexrelid
        -- One that has just been dropped has no size.
        where i.indrelid = t.relation and pg_relation_size(c.oid) is not null
        order by c.relname
      )
    ) order by t.name)
    from pgqueue.table_stats() t
  );
end $$;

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

-- About how large a table, or with `p_index` one of its indexes, would be if it held only its live
-- rows. It reads a fixed sample of 100 pages, so it is quick at any size and trusts no statistics.
create or replace function pgqueue.needed_bytes(p_table regclass, p_index regclass default null)
returns bigint
language plpgsql as $$
declare
  v_bytes bigint := pg_relation_size(coalesce(p_index, p_table));
  v_pages float8 := pg_relation_size(p_table) / current_setting('block_size')::float8;
  v_share float8 := least(1, 100 / greatest(v_pages, 1));
  v_index record;
  v_width text;
  v_fill float8;
  v_sampled float8;
begin
  if v_bytes < 256 * 1024 then
    return v_bytes;
  end if;
  select indkey::smallint[] as keys, pg_get_expr(indpred, indrelid) as predicate into v_index
  from pg_index where indexrelid = p_index;

  select string_agg(format('coalesce(pg_column_size(%I), 0)', attname), ' + ') into v_width
  from pg_attribute
  where attrelid = p_table and attnum > 0 and not attisdropped
    and (p_index is null or attnum = any (v_index.keys));

  -- Index pages that have split are about two thirds full.
  select coalesce(min(option_value::float8), case when p_index is null then 100 else 66 end) / 100
  into v_fill
  from pg_options_to_table((select reloptions from pg_class where oid = coalesce(p_index, p_table)))
  where option_name = 'fillfactor';

  -- A row has a header, and whatever would take it past 2 kB is stored elsewhere.
  execute format(
    'select sum(least(%s, 2000) + %s) from %s tablesample system ($1) repeatable (0) where %s',
    v_width, case when p_index is null then 40 else 16 end, p_table, coalesce(v_index.predicate, 'true')
  ) into v_sampled using 100 * v_share;
  return least(v_bytes, coalesce(v_sampled, 0) / v_share / v_fill);
end $$;
