-- Every function in the schema, ours or not. A signature holds no schema name.
select
  p.*,
  (
    -- As a join, this would read all of pg_type for each function.
    select format('%s(%s)', p.proname, string_agg((select typname from pg_type where oid = type_id), ',' order by position))
    from unnest(p.proargtypes) with ordinality argument (type_id, position)
  ) as signature,
  left(encode(sha256(convert_to(p.prosrc, 'UTF8')), 'hex'), 8) as body_hash
from pg_proc p
where p.pronamespace = (select oid from pg_namespace where nspname = ':schema')
