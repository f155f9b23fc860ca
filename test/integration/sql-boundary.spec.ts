import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { encodeArguments } from '../../packages/queue/src/store/calls/encode-arguments.js';
import { ROOT } from '../support/index.js';
import { connect, migratedDatabase } from './maintenance-harness.js';

const source = join(ROOT, 'packages/queue/src');
const files = readdirSync(source, { recursive: true }).filter((path) => /\bcalls\.ts$/.test(path));
const modules = await Promise.all(files.map((path) => import(join(source, path))));
const declared = modules.flatMap((module) => Object.values(module)).filter((one) => one.parameters);
const db = await migratedDatabase();

test('each function that TypeScript calls is declared once, as the catalog has it', async () => {
  const catalog = await db.query(
    `select proname as name, provolatile = 's' as "onlyReads",
       case when proretset then 'table' else prorettype::regtype::text end as returns,
       (select coalesce(json_agg(json_build_array(
          proargnames[n], proargtypes[n - 1]::regtype::text || repeat('?', (n > pronargs - pronargdefaults)::int)
        ) order by n), '[]') from generate_series(1, pronargs) n) as parameters
     from unnest($1::text[]) with ordinality given (name, position)
     join pg_proc on proname = given.name and pronamespace = 'pgqueue'::regnamespace
     order by position`,
    [declared.map(({ name }) => name)],
  );
  const inSql = (name) => `p_${name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`)}`;
  expect(catalog).toEqual(
    declared.map(({ name, onlyReads, returns, parameters }) => ({
      ...{ name, onlyReads, returns },
      parameters: parameters.map(([key, type]) => [inSql(key), type]),
    })),
  );
  expect(new Set(catalog.map(({ name }) => name)).size).toBe(declared.length);
  expect(declared.length).toBeGreaterThan(40);
});

test('a list of texts arrives as it was given', async () => {
  const texts = ['a,b', '{c}', 'd"e', 'f\\g', 'NULL', ' ', 'h\ni'];
  const { charset } = connect(db.url).database;
  const values = encodeArguments({ parameters: [['texts', 'text[]']] }, { texts }, charset);
  expect(await db.query('select $1::text[] as texts', values)).toEqual([{ texts }]);
});
