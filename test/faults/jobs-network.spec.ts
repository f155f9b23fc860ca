import { setTimeout as sleep } from 'node:timers/promises';
import { Injectable } from '@nestjs/common';
import { Notifier, OnNotify } from 'nestjs-pg-queue';
import { type Cluster, startCluster, startPooler, startProxy, until } from '../support/index.js';
import { PATIENT, ranOnce, retried, type Scene, scenario } from './job-scene.js';

async function proxiedWorker(scene: Scene, options?: Parameters<Scene['worker']>[1]) {
  const proxy = await startProxy(scene.db.directUrl);
  return { proxy, worker: await scene.worker('worker', { url: proxy.url, ...options }) };
}

function subscriber(heard: string[]) {
  @Injectable()
  class Subscriber {
    @OnNotify('news')
    hear(event: { type: string; payload?: string }) {
      heard.push(event.payload ?? event.type);
    }
  }
  return Subscriber;
}

let primary: Cluster;

scenario(
  'work and listening resume on a promoted standby, and nobody loses a job',
  async (scene) => {
    const standby = await primary.createStandby();
    const onStandby = { url: scene.db.url.replace(`${primary.port}`, `${standby.port}`) };
    const heard: string[] = [];
    const { proxy, worker } = await proxiedWorker(scene, { providers: [subscriber(heard)] });
    const late = await startProxy(scene.db.directUrl);
    const held = (await worker.queue.enqueue('work', 'hold')).id;
    await worker.saw('start', held);
    const judge = await scene.worker('judge', { url: late.url, workers: false });
    // A clean stop hands the standby everything.
    await primary.stop('fast');
    for (const address of [proxy, late]) address.retarget(onStandby.url);
    await until(() =>
      worker.queue.enqueue('work', 'quick').then(
        () => false,
        (error) => error.code === 'DATABASE_UNAVAILABLE' && /read-only/.test(error.message),
      ),
    );

    // The worker finds the new primary well after the judge. Its lock is gone, but it is not dead.
    proxy.refuse();
    proxy.cut();
    await standby.promote();
    await until(() => judge.app.get(Notifier).state === 'listening');
    await sleep(10_000);
    proxy.resume();

    await until(() => heard.length === 2);
    await judge.app.get(Notifier).notify('news', 'promoted');
    await until(() => heard.includes('promoted'));
    worker.release();
    const next = (await judge.queue.enqueue('work', 'quick')).id;
    for (const id of [held, next]) expect(await judge.queue.result(id)).toBe('worker');
    expect(worker.started).toEqual([held, next]);
  },
  async () => (primary = await startCluster()),
);

scenario('connections that hang while they open do not fill the pool for good', async (scene) => {
  const proxy = await startProxy(scene.db.directUrl);
  const worker = await scene.worker('worker', {
    url: proxy.url,
    listener: scene.db.directUrl,
    typeorm: { poolSize: 1 },
  });
  proxy.silence();
  proxy.cut();
  await until(() => proxy.connections.length === 1);
  await expect(worker.queue.enqueue('other', 1)).rejects.toMatchObject({
    code: 'DATABASE_UNAVAILABLE',
  });
  // What has hung stays silent for ever, but new connections work.
  proxy.silence({ newConnections: false });
  expect(await scene.ended(await scene.enqueue('quick'))).toMatchObject(ranOnce('worker'));
});

for (const cause of ['the network stalls', 'the worker freezes']) {
  scenario(`${cause} while Postgres sends a large claim: its job is not stuck`, async (scene) => {
    const { dataSource, queue } = await scene.bystander();
    const proxy = await startProxy(scene.db.directUrl);
    const freezes = cause === 'the worker freezes';
    const child = freezes ? await scene.child('frozen', { lease: '6s' }) : undefined;
    if (!child) await scene.worker('worker', { url: proxy.url, released: true });

    // The lock holds the claim up until the fault is in place. Its reply outgrows any socket buffer.
    const { id } = await dataSource.transaction(async (manager) => {
      await manager.query('lock table pgqueue.claim in share mode');
      const job = await queue.enqueue('work', 'x'.repeat(16_000_000), { maxAttempts: 1 });
      const { client_port } = await scene.untilRow(`
        select client_port from pg_stat_activity
        where datname = current_database() and wait_event = 'relation' and query like '%claim_jobs%'`);
      child?.process.freeze();
      const connection = proxy.connections.find(({ clientPort }) => clientPort === client_port);
      connection?.silence();
      // A silent proxy still reads. This one must not, so that Postgres blocks.
      connection?.['server'].pause();
      return job;
    });
    await scene.untilRow(`
      select from pg_stat_activity where datname = current_database() and wait_event = 'ClientWrite'`);
    if (child) await scene.worker('worker', { released: true });
    expect(await scene.ended(id)).toMatchObject(ranOnce('worker'));
  });
}

for (const how of ['silence', 'cut'] as const) {
  scenario(`the reply to a claim is lost (${how}): the job runs, uncounted`, async (scene) => {
    await scene.bystander();
    const { proxy, worker } = await proxiedWorker(scene);
    const dropped = proxy.dropReply(/claim_jobs/, how);
    const id = await scene.enqueue('quick', { maxAttempts: 1 });
    await dropped;
    expect(await scene.ended(id)).toMatchObject(ranOnce('worker'));
    expect(worker.started).toEqual([id]);
  });

  scenario(`the reply to an outcome is lost (${how}): the job runs once`, async (scene) => {
    const { proxy, worker } = await proxiedWorker(scene);
    const dropped = proxy.dropReply(/record_outcomes/, how);
    const first = await scene.enqueue('quick');
    await dropped;
    const ids = [first, await scene.enqueue('quick')];
    expect(await scene.allEnded(ids)).toMatchObject([ranOnce('worker'), ranOnce('worker')]);
    expect(worker.started).toEqual(ids);
  });
}

scenario('the reply to an enqueue is lost: it says so, and is not repeated', async (scene) => {
  const { proxy, worker } = await proxiedWorker(scene);
  void proxy.dropReply(/enqueue_one/);
  await expect(worker.queue.enqueue('work', 'quick')).rejects.toMatchObject({
    code: 'OUTCOME_UNKNOWN',
    message: expect.stringContaining('may have committed'),
  });
  await scene.untilRow(`select from pgqueue.jobs where state = 'completed'`);
  expect(await scene.db.query('select from pgqueue.jobs')).toHaveLength(1);
});

scenario('the reply to a claim never comes before shutdown: no attempt is spent', async (scene) => {
  await scene.bystander();
  const { proxy, worker } = await proxiedWorker(scene);
  const dropped = proxy.dropReply(/claim_jobs/, 'silence');
  const id = await scene.enqueue('quick', { maxAttempts: 1 });
  await dropped;
  await worker.close();
  await scene.worker('heir');
  expect(await scene.ended(id)).toMatchObject(ranOnce('heir'));
});

scenario('the reply to the commit of completeWith is lost: it pays once', async (scene) => {
  await scene.db.query('create table payment (worker text)');
  const { proxy, worker } = await proxiedWorker(scene, { released: true });
  // Only from a process's second transaction on does the COMMIT go with the job's mark.
  await scene.ended(await scene.enqueue('pay'));
  void proxy.dropReply(/COMMIT/);
  const id = await scene.enqueue('pay');
  await worker.saw('refused', id);
  await worker.close();
  expect(await scene.ended(id)).toMatchObject(ranOnce('worker'));
  expect(await scene.db.query('table payment')).toHaveLength(2);
});

scenario('a shutdown during a short outage still stores what has finished', async (scene) => {
  const { proxy, worker } = await proxiedWorker(scene);
  const id = await scene.enqueue('hold');
  await worker.saw('start', id);
  await (await scene.bystander()).close();
  proxy.refuse();
  proxy.cut();
  worker.release();
  const closed = worker.close();
  await sleep(6000);
  proxy.resume();
  await closed;
  expect(await scene.jobs([id])).toMatchObject([ranOnce('worker')]);
});

scenario('with every notification lost, every job still runs', async (scene) => {
  await scene.bystander();
  // Workers believe that they are listening, and hear nothing.
  await scene.db.query(`
    create or replace function pgqueue.wake(p_queue text, p_from timestamptz, p_sender text default '')
    returns void language sql as ''`);
  const worker = await scene.worker('worker', { pollInterval: 500 });
  const ids = [];
  for (const options of [{}, { delay: 700 }, { group: 'g', delay: 700 }, { orderingKey: 'k' }]) {
    ids.push(...(await scene.enqueueMany(2, 'quick', options)));
    await scene.allEnded(ids);
  }
  // It lands behind the worker's cursor.
  const { dataSource, queue } = await scene.bystander();
  await dataSource.transaction(async (manager) => {
    ids.push((await queue.enqueue('work', 'quick', { manager })).id);
    await scene.ended(await scene.enqueue('quick'));
  });
  expect(await scene.allEnded(ids)).toMatchObject(ids.map(() => ranOnce('worker')));
  expect(worker.app.get(Notifier).state).toBe('listening');
});

scenario(
  'behind PgBouncer alone, jobs run by fast polling and subscribing fails',
  async (scene) => {
    const { url } = await startPooler(scene.db.directUrl);
    const worker = await scene.child('worker', { url, pollInterval: '1h' });
    for (let round = 0; round < 3; round++) {
      expect(await scene.ended(await scene.enqueue('quick'))).toMatchObject(ranOnce('worker'));
    }
    const cause = /transaction pooler.*`listener` option/;
    expect(worker.process.output).toMatch(cause);
    await expect(scene.worker('deaf', { url, providers: [subscriber([])] })).rejects.toMatchObject({
      code: 'NOTIFICATIONS_UNAVAILABLE',
      message: expect.stringMatching(cause),
    });
    // A session lock would stay behind on one of the pooler's shared backends.
    const locks = await scene.db.query(`
    select from pg_locks l join pg_database d on d.oid = l.database
    where datname = current_database() and locktype = 'advisory' and mode = 'ExclusiveLock'
      and classid = hashtext('pgqueue:session')::oid`);
    expect(locks).toHaveLength(1); // The bystander's, which connects directly.
  },
);

scenario('behind PgBouncer with a direct listener, all works as without it', async (scene) => {
  const { url } = await startPooler(scene.db.directUrl);
  // Neither the poll nor the end of the lease comes in time to help.
  const options = { url, listener: scene.db.directUrl, pollInterval: '1h', lease: '1h' };
  const victim = await scene.child('victim', options);
  const id = await scene.enqueue('hold');
  await victim.saw('start', id);
  const heard: string[] = [];
  const providers = [subscriber(heard)];
  const heir = await scene.worker('heir', { ...options, providers, released: true });
  await victim.process.kill();
  expect(await scene.ended(id)).toMatchObject(retried('heir', 'JOB_LOST'));
  await heir.app.get(Notifier).notify('news', 'hello');
  await until(() => heard.includes('hello'), PATIENT);
});
