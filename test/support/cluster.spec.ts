import { createDatabase, query, startCluster, until } from './index.js';

test('each database is empty and its own', async () => {
  const [one, other] = [await createDatabase(), await createDatabase()];
  await one.query('CREATE TABLE notes ()');
  expect(await other.query("SELECT to_regclass('notes') AS found")).toEqual([{ found: null }]);
});

test('a cluster recovers from a crash, and its standby can take over', async () => {
  const primary = await startCluster({ settings: { work_mem: '7MB' } });
  await query(primary.url, 'CREATE TABLE notes AS SELECT 1 AS id');
  await primary.stop();
  await expect(query(primary.url, 'SELECT')).rejects.toThrow('ECONNREFUSED');
  await primary.start();
  expect(await query(primary.url, 'SHOW work_mem')).toEqual([{ work_mem: '7MB' }]);

  const standby = await primary.createStandby();
  await query(primary.url, 'INSERT INTO notes VALUES (2)');
  await until(async () => (await query(standby.url, 'TABLE notes')).length === 2);
  await expect(query(standby.url, 'DELETE FROM notes')).rejects.toThrow('read-only');
  await standby.promote();
  expect(await query(standby.url, 'DELETE FROM notes RETURNING id')).toHaveLength(2);
});
