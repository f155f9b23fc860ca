import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { transform } from 'esbuild';
import { createDatabase, example, psql, startProcess } from '../support/index.js';
import { handler, startApp } from '../support/nest-app.js';
import { cliFor, folder } from './cli-harness.js';

const print = async (...args: string[]) =>
  (await cliFor(undefined).run('migrate', '--print', ...args)).stdout;

async function expectWorking(db: any, schema: string) {
  const providers = [handler('echo', (job: any) => job.payload)];
  const { queue, close } = await startApp(db, { schema, migrate: false, providers });
  const [id] = await psql(db.url, `select "${schema}".enqueue('echo', '7', '{"delay": "1ms"}')`);
  expect(await queue.result(id)).toBe(7);
  await close();
  expect(await cliFor(db.url).json('migrate', '--schema', schema)).toEqual({
    schema,
    migrated: false,
  });
}

test('migrate installs the schema', async () => {
  const db = await createDatabase();
  expect((await cliFor(db.url).run('migrate')).stdout).toMatch(/is now up to date/);
  await expectWorking(db, 'pgqueue');
});

test('psql runs the printed SQL, twice over', async () => {
  const db = await createDatabase();
  const sql = await print('--schema', 'My-jobs');
  await psql(db.url, sql + sql);
  await expectWorking(db, 'My-jobs');
});

test.each([
  ['A TypeORM migration', '--print', 'all'],
  ['A TypeORM migration in steps', '--print-steps', 'each'],
])('the example "%s" runs what %s writes', async (heading, flag, mode) => {
  const db = await createDatabase();
  const { stdout } = await cliFor(undefined).run('migrate', flag);
  const { code } = await transform(example('upgrading.md', heading, 'ts'), { loader: 'ts' });
  writeFileSync(join(folder, 'pg-queue.sql'), stdout);
  writeFileSync(join(folder, 'migration.mjs'), code);
  writeFileSync(
    join(folder, 'migrate.mjs'),
    `import { DataSource } from 'typeorm';
     import * as migrations from './migration.mjs';
     const source = new DataSource({
       type: 'postgres', url: process.argv[2], migrations: Object.values(migrations), migrationsRun: true,
       migrationsTransactionMode: '${mode}',
     });
     await (await source.initialize()).destroy();`,
  );
  const typeorm = startProcess(join(folder, 'migrate.mjs'), { args: [db.url], cwd: folder });
  expect([(await typeorm.exited).code, typeorm.output]).toEqual([0, '']);
  await expectWorking(db, 'pgqueue');
});
