import { inSchema, MIGRATIONS, ROUTINES, ROUTINES_CHECKSUM } from './sql-source.js';

/** Raise with each release that changes any SQL. Code never replaces a higher revision's SQL. */
export const REVISION = 2;

/** The oldest revision of the code that still works on this revision's tables and functions. */
const OLDEST_SUPPORTED_REVISION = 1;

/**
 * SQL that brings a schema from any earlier state to this revision, and changes nothing on a later
 * one. It is one statement, and so atomic; its lock lets only one runner work at a time.
 */
export function migrationScript(schema: string): string {
  const migrations = MIGRATIONS.map(
    (sql, index) => `
if coalesce(v_installed.migrations, 0) < ${index + 1} then
execute $migration$
${sql}$migration$;
end if;`,
  );

  const script = `do $migrate$
declare
  v_installed record;
  v_builds text[] := '{}';
  v_check_bodies text := current_setting('check_function_bodies');
begin
perform pg_advisory_xact_lock(hashtext('pgqueue:migrate'), 0);

-- Even "if not exists" needs the right to create schemas, so look first.
if not exists (select from pg_namespace where nspname = '${schema}') then
  create schema "${schema}";
end if;
create table if not exists pgqueue.installed (
  migrations integer not null,
  revision integer not null,
  oldest_supported_revision integer not null,
  checksum text not null,
  -- Earlier builds of this revision. Their pods must not put their functions back on a restart.
  replaced_checksums text[] not null
);
select * into v_installed from pgqueue.installed;
if v_installed.revision = ${REVISION} then
  v_builds := v_installed.replaced_checksums || v_installed.checksum;
end if;
if v_installed.revision > ${REVISION} or '${ROUTINES_CHECKSUM}' = any (v_builds) then
  return;
end if;
${migrations.join('\n')}

-- Functions refer to each other in no particular order.
perform set_config('check_function_bodies', 'off', true);
execute $routines$
${ROUTINES}$routines$;
perform set_config('check_function_bodies', v_check_bodies, true);

delete from pgqueue.installed;
insert into pgqueue.installed
values (${MIGRATIONS.length}, ${REVISION}, ${OLDEST_SUPPORTED_REVISION}, '${ROUTINES_CHECKSUM}', v_builds);
end $migrate$;
`;
  return inSchema(script, schema);
}
