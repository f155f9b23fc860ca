import { QueueEngine } from '@pg-queue/queue';
import { startProcess, startProxy, until } from '../support/index.js';
import { handler } from '../support/nest-app.js';
import { PATIENT, ranOnce, scenario } from './job-scene.js';

scenario('ten processes boot at once on an empty database', async (scene) => {
  await scene.db.query('drop schema pgqueue cascade');
  const children = Array.from(
    { length: 10 },
    () => scene.spawn('any', { bootOnCue: true }).process,
  );
  const allSay = (word: string) =>
    Promise.all(children.map((c) => c.until(() => c.messages.includes(word), PATIENT)));
  await allSay('loaded');
  for (const child of children) child.send('boot');
  await allSay('ready');
  expect(children.map((child) => child.output).join('')).toBe('');
  // A second migration would have replaced the row or the functions, in a later transaction.
  const writers = await scene.db.query(`
    select xmin::text from pgqueue.installed
    union select xmin::text from pg_proc where pronamespace = 'pgqueue'::regnamespace
    union select xmin::text from pg_namespace where nspname = 'pgqueue'`);
  expect(writers).toHaveLength(1);
  expect(await scene.ended(await scene.enqueue('quick'))).toMatchObject(ranOnce('any'));
});

scenario('20 apps leave no connection, timer or listener behind', async ({ db }) => {
  const fixture = new URL('fixtures/boots-and-closes.ts', import.meta.url);
  const child = startProcess(fixture, { args: [db.directUrl] });
  const exit = await child.exited;
  expect({ ...exit, output: child.output }).toMatchObject({ code: 0 });
  const { timers, before, after } = JSON.parse(child.output);
  expect(timers).toEqual([]);
  expect(after).toEqual(before);
  expect(await db.query('table pgqueue.process')).toEqual([]);
});

for (const queueFirst of [false, true]) {
  const order = queueFirst ? 'before' : 'after';
  scenario(`SIGTERM lets a job finish, with the queue imported ${order} TypeORM`, async (scene) => {
    const worker = await scene.child('worker', { queueFirst });
    const id = await scene.enqueue('use');
    await worker.saw('start', id);
    const exited = worker.process.kill('SIGTERM');
    await worker.process.message('terminating');
    const later = await scene.enqueue('quick');
    worker.release();
    await exited;
    expect(await scene.jobs([id, later])).toMatchObject([
      ranOnce('worker'),
      { state: 'ready', attempt: 0 },
    ]);
    expect(worker.process.output).toBe('');
  });
}

scenario('app.close() lets a job finish', async (scene) => {
  const worker = await scene.worker('worker');
  const id = await scene.enqueue('use');
  await worker.saw('start', id);
  const closed = worker.close();
  await until(() => worker.app.get(QueueEngine).workers.isDraining);
  worker.release();
  await closed;
  expect(await scene.jobs([id])).toMatchObject([ranOnce('worker')]);
});

scenario('migrating under load disturbs no job', async (scene) => {
  const worker = await scene.worker('worker');
  const ids: string[] = [];
  let isMigrating = true;
  const load = (async () => {
    while (isMigrating) {
      const batch = await scene.enqueueMany(20, 'quick');
      ids.push(...batch);
      await until(() => worker.started.length === ids.length, { interval: 1 });
    }
  })();
  for (let round = 0; round < 3; round++) {
    const seen = ids.length;
    await until(() => ids.length > seen);
    await scene.db.query(`update pgqueue.installed set revision = 0, checksum = ''`);
    await scene.worker('newer', { workers: false });
    expect(await scene.db.query('select from pgqueue.installed where revision > 0')).toEqual([{}]);
  }
  isMigrating = false;
  await load;
  expect(await scene.allEnded(ids)).toMatchObject(ids.map(() => ranOnce('worker')));
  // Deadlocks are retried in silence. A backend has counted its own by the time it is gone.
  await scene.end();
  const here = 'datname = current_database()';
  await scene.untilRow(`select from pg_stat_activity where ${here} having count(*) = 1`);
  expect(await scene.db.query(`select deadlocks from pg_stat_database where ${here}`)).toEqual([
    { deadlocks: '0' },
  ]);
});

scenario('older code works on a newer schema, or says that it cannot', async (scene) => {
  const { queue } = await scene.bystander();
  await scene.db.query(`update pgqueue.installed set revision = 1000, checksum = 'newer'`);
  await scene.worker('older');
  expect(await scene.ended(await scene.enqueue('quick'))).toMatchObject(ranOnce('older'));
  expect(await scene.db.query('table pgqueue.installed')).toMatchObject([{ checksum: 'newer' }]);

  await scene.db.query(`
    update pgqueue.installed set oldest_supported_revision = 1000;
    alter function pgqueue.enqueue_one rename to enqueue_differently`);
  const mismatch = { code: 'SCHEMA_MISMATCH', message: expect.stringMatching(/upgrade/i) };
  await expect(scene.worker('booting')).rejects.toMatchObject(mismatch);
  await expect(queue.enqueue('work', 'quick')).rejects.toMatchObject(mismatch);
});

scenario(
  'a busy process holds one connection beyond its pool, and no transaction',
  async (scene) => {
    const proxy = await startProxy(scene.db.directUrl);
    const queues = Array.from({ length: 20 }, (_, index) => `queue-${index}`);
    const worker = await scene.worker('worker', {
      url: proxy.url,
      typeorm: { poolSize: 2, extra: { idleTimeoutMillis: 0 } },
      providers: queues.map((name) => handler(name, () => name)),
    });
    const { notifier } = worker.app.get(QueueEngine);
    await Promise.all(queues.map((name) => notifier.subscribe(name, () => undefined)));
    const run = async (name: string) =>
      worker.queue.result((await worker.queue.enqueue(name, 1)).id);
    expect(await Promise.all(queues.map(run))).toEqual(queues);
    await worker.saw('start', (await worker.queue.enqueue('work', 'hold')).id);

    expect(proxy.connections).toHaveLength(3);
    await scene.untilRow(
      `select from pg_stat_activity where client_port = any ($1)
     having count(*) filter (where state = 'idle') = 3`,
      [proxy.connections.map((connection) => connection.clientPort)],
    );
    expect(worker.all('end')).toEqual([]);
  },
);
