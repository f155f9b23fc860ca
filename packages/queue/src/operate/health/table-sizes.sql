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
