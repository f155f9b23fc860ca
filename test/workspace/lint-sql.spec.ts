import { spawnSync } from 'node:child_process';
import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { createScratch, ROOT } from '../support/index.js';

const define = (name, body = '') =>
  `create or replace function pgqueue.${name}() as $$ ${body} $$;\n`;

function lint(files: Record<string, string>) {
  const { path } = createScratch();
  for (const [name, sql] of Object.entries(files)) {
    mkdirSync(dirname(join(path, name)), { recursive: true });
    writeFileSync(join(path, name), sql);
  }
  const { status, stderr } = spawnSync(process.execPath, ['scripts/lint-sql.js', path], {
    cwd: ROOT,
  });
  return { status, problems: String(stderr) };
}

test('a call down a floor and a hook pass', () => {
  const files = {
    'states/a.sql': define('low', 'perform :on_end(x)'),
    'features/b.sql': define('high_on_end', 'pgqueue.low()'),
  };
  expect(lint(files)).toEqual({ status: 0, problems: '' });
});

test.each([
  ['on a higher floor', define('a', 'pgqueue.high()')],
  ['in a cycle: a → b → a', define('a', 'pgqueue.b()') + define('b', 'pgqueue.a()')],
  ['which nothing calls', define('a_on_edn')],
  ['ends a job', define('a', 'insert into pgqueue.ended_job')],
  ['sets a gate', define('a', 'update pgqueue.job set gate = null where true')],
])('it fails with "%s"', (problem, sql) => {
  const { status, problems } = lint({ 'run/a.sql': sql, 'features/b.sql': define('high') });
  expect([status, problems]).toEqual([1, expect.stringContaining(problem)]);
});

test('it names each file that a server or the migrator could not run', () => {
  const { problems } = lint({
    'run/accent.sql': '-- na\u00efve',
    'run/hash.sql': define('a', 'md5(x)'),
    'migrations/009/loud.sql': 'CREATE TABLE pgqueue.t ();',
    'migrations/009/mixed.index.sql': 'drop table pgqueue.t;',
    'migrations/009/slow.sql': 'create index i on pgqueue.job (id);',
  });
  expect(problems.trim().split('\n').sort()).toEqual(
    [
      /loud.* not understand/,
      /mixed.* only indexes/,
      /slow.* may be large/,
      /accent.* ASCII/,
      /hash.* FIPS/,
    ].map((pattern) => expect.stringMatching(pattern)),
  );
});
