import { parse } from 'yaml';
import { QueueAdmin } from 'nestjs-pg-queue';
import { createDatabase, example, psql, readSource, session, until } from '../support/index.js';
import { handler, startApp } from '../support/nest-app.js';

const db = await createDatabase();
const welcomed: unknown[] = [];
const { app, queue } = await startApp(db, {
  // Only a wake-up can start a job in time.
  pollInterval: '1h',
  providers: [handler('welcome', (job: any) => void welcomed.push(job.payload))],
});
const admin = app.get(QueueAdmin);
const sqlOf = (heading: string) => example('sql.md', heading, 'sql');

test('the examples enqueue from psql', async () => {
  const ids = await psql(db.url, sqlOf('Enqueueing'));
  expect(await Promise.all(ids.map((id) => admin.getJob(id)))).toMatchObject([
    { state: 'ready', payload: { userId: '7' } },
    { state: 'scheduled', payload: { userId: '8' }, priority: -1 },
  ]);
  expect((await psql(db.url, sqlOf('Enqueueing')))[1]).toBe(ids[1]);
});

test('payload and options may each be json, jsonb, text or a literal', async () => {
  const casts = ['', '::json', '::jsonb', '::text', '::varchar'];
  const calls = casts.flatMap((first) => [
    `'[1]'${first}`,
    ...casts.map((second) => `'[1]'${first}, '{"priority": 2}'${second}`),
  ]);
  await psql(db.url, calls.map((call) => `select pgqueue.enqueue('typed', ${call});`).join('\n'));
  expect(
    await db.query(`select payload::text, priority, count(*)::int from pgqueue.jobs
      where queue = 'typed' group by 1, 2 order by 2`),
  ).toEqual([
    { payload: '[1]', priority: 0, count: 5 },
    { payload: '[1]', priority: 2, count: 25 },
  ]);
});

test('runAt takes a timestamptz, whatever the session says about dates', async () => {
  const [id] = await psql(
    db.directUrl,
    `set timezone = 'Asia/Kathmandu'; set datestyle = 'German';
     select pgqueue.enqueue(queue => 'timed', payload => '1',
       options => json_build_object('runAt', timestamptz '2101-02-03 04:05:06.789Z'))`,
  );
  expect((await admin.getJob(id)).runAt).toEqual(new Date('2101-02-03T04:05:06.789Z'));
});

test("a trigger's jobs follow its transaction, and wake the workers", async () => {
  await psql(
    db.url,
    `create table users (id bigint); ${sqlOf('From a trigger')}
     begin; insert into users values (1); rollback;
     insert into users values (9007199254740993), (3);`,
  );
  await until(() => welcomed.length >= 2);
  expect(welcomed).toEqual([{ userId: '9007199254740993' }, { userId: '3' }]);
});

test('a transaction wakes each queue once, even after a rolled-back savepoint', async () => {
  const { client } = await session(db.directUrl, 'listen "pgqueue:wake"');
  const woken: string[] = [];
  client.on('notification', ({ payload }) => woken.push(JSON.parse(payload)[0]));
  await client.query(`
    begin; savepoint s; select pgqueue.enqueue('a', '1'); rollback to s;
    select pgqueue.enqueue('a', '1'), pgqueue.enqueue('b', '1', '{"group": "g"}')
    from generate_series(1, 50);
    commit`);
  await client.query(`select pgqueue.enqueue('a', '1')`);
  await client.query(`select pgqueue.enqueue('last', '1')`);
  await until(() => woken.includes('last'));
  expect(woken.filter((name) => name.length === 1)).toEqual(['a', 'b', 'a']);
});

test("psql works a job for the app that awaits its result, and the job's flow goes on", async () => {
  const flow = await queue.enqueueFlow({
    resize: { queue: 'resize', payload: { url: 'a.png' } },
    tell: { queue: 'welcome', payload: 'resized', after: ['resize'] },
  });
  const result = queue.result(flow.resize);
  await psql(db.url, sqlOf('Reading jobs'));
  expect(await result).toEqual({ width: 640 });
  await until(() => welcomed.includes('resized'));
});

test('psql completes a list of jobs', async () => {
  await queue.enqueueMany('index', Array(3).fill({ payload: 1 }));
  await psql(db.url, sqlOf('Many at once'));
  expect(await psql(db.url, `select state from pgqueue.jobs where queue = 'index'`)).toEqual(
    Array(3).fill('completed'),
  );
});

test("the KEDA scaler's query gives the queue's depth", async () => {
  const scaler = parse(example('scaling.md', 'Scaling workers with KEDA', 'yaml'));
  const depth = () => psql(db.url, scaler.spec.triggers[0].metadata.query);
  expect(await depth()).toEqual(['0']);
  await queue.enqueueMany('images', [
    ...Array(5).fill({ payload: 1 }),
    { payload: 2, delay: '1h' },
  ]);
  await db.query(`select pgqueue.read_jobs('images', '1h', 2)`);
  expect(await depth()).toEqual(['5']);
  await admin.pause('images');
  expect(await depth()).toEqual(['2']);
});

test.each(['jobs', 'queue_stats'])('the columns of %s are the documented ones', async (view) => {
  const page = readSource('docs/sql.md');
  const rows = page.split(`Columns of \`${view}\``)[1].split('\n\n')[0].split('\n').slice(2);
  const documented = rows.flatMap((row) => row.split('|')[1].match(/\w+/g));
  const [row] = await db.query(`select * from pgqueue.${view} limit 1`);
  expect(Object.keys(row).sort()).toEqual(documented.sort());
});
