// These run on the default timings, and so take as long as those do. The longest go first.
import { setTimeout as sleep } from 'node:timers/promises';
import { Notifier } from 'nestjs-pg-queue';
import { type Cluster, startCluster, startPooler, startProxy, until } from '../support/index.js';
import { CANCEL_MS, FIND_EXPIRED_MS, HAND_BACK_MS } from './default-timings.js';
import {
  type ChildWorker,
  PATIENT,
  ranOnce,
  retried,
  type Scene,
  scenario,
  timeUntil,
} from './job-scene.js';

/** A worker with this option that starts a job was woken for it, and did not wait for a poll. */
const NO_POLL = { pollInterval: '1h' } as const;

/** The milliseconds that an error states, in the pattern's first group. */
const statedMs = (text: string, pattern: RegExp) => Number(pattern.exec(text)?.[1]);

/** Kills a worker, and gives the most whole seconds of silence that its lease then survives, in ms. */
async function killAndMeasureLease(scene: Scene, { process }: ChildWorker): Promise<number> {
  const [{ lease }] = await scene.db.query(
    `select to_jsonb(p) || '{"renewed_at": "2000-01-01"}' as lease
     from pgqueue.process p where details->>'pid' = $1`,
    [process.pid],
  );
  await process.kill();
  // Until its session has gone, only the long lease applies.
  await scene.untilRow(
    `select where not exists (select from pg_locks where locktype = 'advisory' and objid = $1
       and classid = hashtext('pgqueue:session')::oid and mode = 'ExclusiveLock')`,
    [lease.id],
  );
  const [{ ms }] = await scene.db.query(
    `select max(ms) as ms from generate_series(0, 120000, 1000) ms
     where not pgqueue.is_expired(jsonb_populate_record(null::pgqueue.process, $1), ms)`,
    [lease],
  );
  return ms;
}

let cluster: Cluster;

scenario(
  'Postgres crashes under load and stays down for 60 s',
  async (scene) => {
    const workers = await Promise.all([scene.child('a', NO_POLL), scene.child('b', NO_POLL)]);
    const started = () => workers.flatMap((worker) => worker.started);
    const { queue } = await scene.bystander();
    const held = await scene.enqueueMany(4, 'hold');
    await until(() => started().length === 4);

    const committed: string[] = [];
    const produce = async () => {
      for (;;) committed.push((await queue.enqueue('work', 'quick')).id);
    };
    const producers = Array.from({ length: 4 }, () => produce().catch((error) => error.code));
    await until(() => committed.length > 300);
    await cluster.stop('immediate');
    for (const code of await Promise.all(producers)) {
      expect(['OUTCOME_UNKNOWN', 'DATABASE_UNAVAILABLE']).toContain(code);
    }
    // One worker's jobs end during the outage, and the other's outlast it.
    workers[0].release();
    await sleep(60_000);
    await cluster.start();

    const next = await until(() => scene.enqueue('quick'));
    await until(() => started().includes(next));
    // Past the short lease, so that a rescue would have happened.
    await sleep(9000);
    workers[1].release();
    const jobs = await scene.allEnded([...held, ...committed]);
    expect(jobs.filter((job) => job.state !== 'completed' || job.attempt !== 1)).toEqual([]);
    expect(new Set(started()).size).toBe(started().length);
    expect(workers.map((worker) => worker.process.exit)).toEqual([undefined, undefined]);
  },
  async () => (cluster = await startCluster()),
);

scenario('handlers hold every pooled connection for a minute', async (scene) => {
  const hog = await scene.worker('hog');
  const ids = await scene.enqueueMany(10, 'hog');
  await until(() => hog.started.length === 10);
  const other = await scene.worker('other', { released: true });
  await sleep(60_000);
  hog.release();
  expect(await scene.allEnded(ids)).toMatchObject(ids.map(() => ranOnce('hog')));
  expect([other.started, hog.all('abort')]).toEqual([[], []]);
});

scenario('behind a pooler, the jobs of a killed worker move when its lease ends', async (scene) => {
  const { url } = await startPooler(scene.db.directUrl);
  const victim = await scene.child('victim', { url });
  const id = await scene.enqueue('hold');
  await victim.saw('start', id);
  const heir = await scene.worker('heir', { url, released: true });
  const [leaseMs, waited] = await Promise.all([
    killAndMeasureLease(scene, victim),
    timeUntil(heir.saw('start', id)),
  ]);
  expect(waited).toBeGreaterThan(20_000);
  expect(leaseMs + FIND_EXPIRED_MS).toBeLessThan(40_000);
  expect(await scene.ended(id)).toMatchObject(retried('heir', 'JOB_LOST'));
});

scenario('a worker whose event loop is blocked for 20 s keeps its jobs', async (scene) => {
  const blocked = await scene.child('blocked');
  const id = await scene.enqueue('hold');
  await blocked.saw('start', id);
  const other = await scene.worker('other', { released: true });
  blocked.process.send({ block: 20_000 });
  blocked.release();
  expect(await scene.ended(id)).toMatchObject(ranOnce('blocked'));
  expect(blocked.process.messages).toContain('unblocked');
  expect([other.started, blocked.process.output]).toEqual([[], '']);
});

scenario('a handler that ignores its signal does not hold up SIGTERM', async (scene) => {
  const stubborn = await scene.child('stubborn');
  const id = await scene.enqueue('hold');
  await stubborn.saw('start', id);
  await scene.worker('heir', { released: true });
  const waited = await timeUntil(stubborn.process.kill('SIGTERM'));
  expect(waited).toBeGreaterThan(20_000);
  expect(stubborn.all('abort')).toMatchObject([{ code: 'SHUTTING_DOWN' }]);
  // Handed back before the exit, with no backoff.
  const [{ state, errors }] = await scene.jobs([id]);
  expect([state, errors.length]).toEqual([expect.stringMatching(/ready|running|completed/), 1]);
  // Kubernetes kills after 30 s.
  const timeoutMs = statedMs(errors[0].message, /shutdownTimeout \((\d+) ms/);
  expect(timeoutMs + HAND_BACK_MS).toBeLessThan(30_000);
  expect(await scene.ended(id)).toMatchObject(retried('heir', 'SHUTTING_DOWN'));
});

scenario('a proxy that stops forwarding is noticed within 15 s', async (scene) => {
  const proxy = await startProxy(scene.db.directUrl);
  const worker = await scene.worker('worker', { url: proxy.url });
  const held = await scene.enqueue('hold');
  await worker.saw('start', held);
  const gaps: string[] = [];
  await worker.app.get(Notifier).subscribe('news', (event) => {
    if (event.type === 'gap') gaps.push(event.reason);
  });

  await worker.dataSource.query('select');
  proxy.silence({ newConnections: false });
  const error = await worker.queue.enqueue('other', 1).catch((error) => error);
  expect(error).toMatchObject({ code: 'OUTCOME_UNKNOWN' });
  expect(statedMs(error.message, /no reply in (\d+) ms/) + CANCEL_MS).toBeLessThanOrEqual(15_000);

  await until(() => gaps[1]);
  expect(gaps).toEqual(['disconnected', 'reconnected']);
  worker.release();
  const ids = [held, await scene.enqueue('quick')];
  expect(await scene.allEnded(ids)).toMatchObject([ranOnce('worker'), ranOnce('worker')]);
});

scenario('the jobs of a killed worker start elsewhere within 10 s', async (scene) => {
  const victim = await scene.child('victim');
  const ids = await scene.enqueueMany(5, 'hold');
  await until(() => victim.started.length === 5);
  const heir = await scene.worker('heir', { released: true, ...NO_POLL });
  // With the long lease out of reach, only the short one can move the jobs.
  await scene.db.query('update pgqueue.process set lease_ms = 3600000');
  expect((await killAndMeasureLease(scene, victim)) + FIND_EXPIRED_MS).toBeLessThan(10_000);
  await until(() => heir.started.length === 5);
  expect(await scene.allEnded(ids)).toMatchObject(ids.map(() => retried('heir', 'JOB_LOST')));
  const backedOff = "select from pgqueue.jobs where run_at > (errors->0->>'at')::timestamptz";
  expect(await scene.db.query(backedOff)).toEqual([]);
});

scenario('a worker whose listener is killed and kept out keeps its jobs', async (scene) => {
  const proxy = await startProxy(scene.db.directUrl);
  const worker = await scene.worker('worker', { listener: proxy.url });
  const id = await scene.enqueue('hold');
  await worker.saw('start', id);
  const other = await scene.worker('other', { released: true });

  proxy.refuse();
  const killed = await scene.db.query(
    'select pg_terminate_backend(pid) from pg_stat_activity where client_port = $1',
    [proxy.connections[0]!.clientPort],
  );
  expect(killed).toHaveLength(1);
  // A dead process's jobs would have moved by then.
  await sleep(11_000);
  expect(proxy.refused).toBeGreaterThan(2);
  proxy.resume();
  await until(() => worker.app.get(Notifier).state === 'listening', PATIENT);
  worker.release();
  expect(await scene.ended(id)).toMatchObject(ranOnce('worker'));
  expect([other.started, worker.all('abort')]).toEqual([[], []]);
});

scenario('ten transactions that enqueue without their manager fail, naming it', async (scene) => {
  const { dataSource, queue } = await scene.bystander();
  let open = 0;
  const transactions = Array.from({ length: 10 }, () =>
    dataSource
      .transaction(async () => {
        open++;
        await until(() => open === 10);
        await queue.enqueue('work', 'quick');
      })
      .catch((error: unknown) => error),
  );
  // The first failure frees a connection, with which a call that came later may succeed.
  const errors = (await Promise.all(transactions)).filter(Boolean);
  expect(errors.length).toBeGreaterThan(0);
  for (const error of errors) {
    expect(error).toMatchObject({
      code: 'POOL_EXHAUSTED',
      message: expect.stringContaining('{ manager }'),
    });
  }
  expect(await scene.db.query('select from pgqueue.jobs')).toHaveLength(10 - errors.length);
});
