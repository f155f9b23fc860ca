-- Every function in the schema, ours or not. A signature holds no schema name.
select
  p.*,
  (
    select format('%s(%s)', p.proname, string_agg(t.typname, ',' order by argument.position))
    from unnest(p.proargtypes) with ordinality argument (type_id, position)
    join pg_type t on t.oid = argument.type_id
  ) as signature,
  left(encode(sha256(convert_to(p.prosrc, 'UTF8')), 'hex'), 8) as body_hash
from pg_proc p
where p.pronamespace = (select oid from pg_namespace where nspname = ':schema')
