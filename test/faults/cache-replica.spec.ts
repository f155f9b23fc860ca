import { Notifier } from 'nestjs-pg-queue';
import { createDatabase } from '../support/index.js';
import { startApp } from '../support/nest-app.js';

test("a cache's load reads from the primary, and the app's other reads from the replica", async () => {
  const [primary, replica] = await Promise.all([createDatabase(), createDatabase()]);
  await primary.query(`CREATE TABLE flags AS SELECT 'new' AS value`);
  await replica.query(`CREATE TABLE flags AS SELECT 'old' AS value`);
  const replication = { master: { url: primary.url }, slaves: [{ url: replica.url }] };
  const { app, dataSource, logs } = await startApp(primary, {
    typeorm: { url: undefined, replication },
  });
  const read = async () => {
    await dataSource.query('SELECT 1');
    return dataSource.createQueryBuilder().select('value').from('flags', 'flags').getRawOne();
  };
  const cache = app.get(Notifier).cache('flags', read);
  expect(await Promise.all([cache.get('a'), read()])).toEqual([{ value: 'new' }, { value: 'old' }]);
  expect(logs.join()).not.toMatch(/This version of/);
});
