import type { TestDatabase } from '../support/index.js';

/** Every function, view, column, constraint, index and table option in the schema, as sorted lines. */
export async function describeSchema(db: TestDatabase, schema = 'pgqueue'): Promise<string[]> {
  const rows = await db.query<{ line: string }>(
    `with relation as (select * from pg_class where relnamespace = $1::regnamespace)
     select pg_get_functiondef(oid) as line from pg_proc where pronamespace = $1::regnamespace
     union all select relname || pg_get_viewdef(oid) from relation where relkind = 'v'
     union all select pg_get_indexdef(oid) || indisvalid from relation join pg_index on indexrelid = oid
     union all select concat_ws(' ', relname, relkind, relreplident, reloptions) from relation
     union all select concat_ws(' ', relname, conname, pg_get_constraintdef(c.oid))
       from relation join pg_constraint c on conrelid = relation.oid
     union all select concat_ws(' ', relname, attname, atttypid::regtype, attnotnull, pg_get_expr(adbin, adrelid))
       from relation join pg_attribute on attrelid = relation.oid
       left join pg_attrdef on (adrelid, adnum) = (attrelid, attnum)
       where attnum > 0 and not attisdropped`,
    [schema],
  );
  return rows.map(({ line }) => line).sort();
}
