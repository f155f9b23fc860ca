import { createDatabase, until } from '../support/index.js';
import { startApp } from '../support/nest-app.js';

const db = await createDatabase();
const start = (poolSize) => startApp(db, { typeorm: { poolSize } });
const exists = async (id) =>
  (await db.query('select from pgqueue.jobs where id = $1', [id])).length === 1;

test.each([
  ['open', (client) => client.query('begin')],
  ['failed', (client) => client.query('begin; select 1/0').catch(() => undefined)],
  ['just beginning', (client) => void client.query('begin')],
])(
  'an enqueue commits although the pool has a connection whose transaction is %s',
  async (_, spoil) => {
    const app = await start(1);
    const pool = app.dataSource.driver.master;
    const client = await pool.connect();
    const enqueued = app.queue.enqueue('q', 0);
    await until(() => pool.waitingCount > 0);
    await spoil(client);
    client.release();
    expect(await exists((await enqueued).id)).toBe(true);
    await app.close();
  },
);

test.each([
  ['has discarded it', 'discard all'],
  [
    'has changed its result type',
    `alter function pgqueue.enqueue_one rename to wrapped;
     create function pgqueue.enqueue_one(text, json, jsonb, text) returns json
     return pgqueue.wrapped($1, $2, $3, $4)::json`,
  ],
])('a statement is prepared, and still works once someone %s', async (_, change) => {
  const own = await createDatabase();
  const { queue, dataSource } = await startApp(own, { typeorm: { poolSize: 1 } });
  await queue.enqueue('q', 1);
  const prepared = await dataSource.query(
    `select from pg_prepared_statements where statement like '%enqueue_one%'`,
  );
  expect(prepared).toHaveLength(own.url === own.directUrl ? 1 : 0);

  await dataSource.query(change);
  await queue.enqueue('q', 2);
  expect(await own.query('select payload from pgqueue.jobs order by id')).toEqual([
    { payload: 1 },
    { payload: 2 },
  ]);
});

test('an enqueue that waits for the pool while TypeORM shuts down is stored or refused', async () => {
  const { dataSource, queue } = await start(3);
  for (let i = 0; i < 3; i++) await dataSource.createQueryRunner().startTransaction();
  const outcome = queue.enqueue('q', 0).then(
    async ({ id }) => ((await exists(id)) ? 'stored' : 'lost'),
    (error) => error.code,
  );
  await until(() => dataSource.driver.master.waitingCount > 0);
  await dataSource.destroy();
  expect(['stored', 'CLOSED', 'DATABASE_UNAVAILABLE']).toContain(await outcome);
});

test('a connection that fails as it is handed out does not end the process', async () => {
  const { dataSource } = await start(10);
  const pool = dataSource.driver.master;
  // The next tick comes after the pool has let go of the client, and before any promise goes on.
  const listeners = new Promise((resolve) =>
    pool.once('connect', (client) =>
      process.nextTick(() => resolve(client.listenerCount('error'))),
    ),
  );
  await Promise.all(Array.from({ length: 10 }, () => dataSource.query('select 1')));
  expect(await listeners).toBeGreaterThan(0);
});
