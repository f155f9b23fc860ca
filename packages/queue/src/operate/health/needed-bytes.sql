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
