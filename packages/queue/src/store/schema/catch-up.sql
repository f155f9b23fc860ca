-- Rows may have come from another database without its counters, as logical replication brings them.
-- This moves each sequence past its rows, and forgets transaction ids that this server has not reached.
-- In any other database it only reads, and little. It runs as its owner, since an app's role may use
-- the sequences but not set them. So its calls give exact types: an overload must never be a better fit.
create or replace function pgqueue.catch_up_with_rows() returns void
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
  c_schema constant regnamespace := (select relnamespace from pg_class where oid = 'pgqueue.job'::regclass);
  c_small_bytes constant bigint := 2 ^ 20;
  v_is_copy boolean := pgqueue.move_past('pgqueue.job_id'::regclass, greatest(
    (select max(id) from pgqueue.job), (select max(id) from pgqueue.ended_job)
  ));
  v_column record;
  v_highest bigint;
begin
  for v_column in
    select c.oid::regclass as relation, a.attname as name, counter::regclass
    from pg_class c
    join pg_attribute a on a.attrelid = c.oid
    cross join coalesce(case
      when a.attidentity <> '' then pg_get_serial_sequence(c.oid::regclass::text, a.attname)
      when a.attname in ('job_id', 'line_place') then 'pgqueue.job_id'
      when (c.relname, a.attname) = ('receipt', 'ticket') then 'pgqueue.read_ticket'
    end) counter
    -- A process's id is drawn at random.
    where c.relnamespace = c_schema and c.relkind = 'r' and c.relname = any (:table_names) and c.relname <> 'process'
      and a.attnum > 0 and not a.attisdropped and counter is not null
  loop
    -- Most of these columns have no index, so a large table is read only with a reason.
    continue when not v_is_copy and pg_relation_size(v_column.relation) > c_small_bytes
      and pgqueue.last_drawn(v_column.counter) is not null;
    execute format('select max(%I) from %s', v_column.name, v_column.relation) into v_highest;
    v_is_copy := pgqueue.move_past(v_column.counter, v_highest) or v_is_copy;
  end loop;

  -- Claims would not see new hints until their next sweep, nor health how long the horizon is held.
  if exists (select from pgqueue.queue_state where next_xid > pg_snapshot_xmax(pg_current_snapshot())) then
    update pgqueue.queue_state set next_xid = '0', open_xids = '{}';
  end if;
  if exists (select from pgqueue.maintainer where marked_xid > pg_snapshot_xmax(pg_current_snapshot())::text::bigint) then
    update pgqueue.maintainer set marked_xid = default, marked_at = default;
  end if;
end $$;

-- Makes a sequence go on after `p_highest`, and returns whether it had to.
create or replace function pgqueue.move_past(p_sequence regclass, p_highest bigint) returns boolean
language plpgsql as $$
begin
  if (p_highest > coalesce(pgqueue.last_drawn(p_sequence), 0)) is not true then
    return false;
  end if;
  -- Another process may have moved it meanwhile, and be drawing from it.
  perform pg_advisory_xact_lock(hashtext('pgqueue:migrate'), 0);
  perform setval(p_sequence, p_highest) where p_highest > coalesce(pgqueue.last_drawn(p_sequence), 0);
  return true;
end $$;

-- Null if nothing has been drawn from it.
create or replace function pgqueue.last_drawn(p_sequence regclass, out drawn bigint)
language plpgsql as $$
begin
  execute format('select last_value from %s where is_called', p_sequence) into drawn;
end $$;
