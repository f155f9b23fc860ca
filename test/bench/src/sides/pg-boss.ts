import type { ClientBase } from 'pg';
import {
  fromDrizzle,
  fromKysely,
  fromPrisma,
  PgBoss,
  type Db,
  type Job,
  type JobInsert,
} from 'pg-boss';
import { inLoops } from '../measure.js';
import { layerOf, type LayerName } from './layers.js';
import { QUEUE, type NewJob, type Payload, type QueueSide, type Setup } from './side.js';
import { CONCURRENCY, INSERT_MANY, INSERT_ONE, type Tally } from './writing.js';

const POLICIES: Record<string, string> = { unique: 'exclusive', ordering: 'key_strict_fifo' };

/** pg-boss's own adapter for a data layer. */
async function adapterOf(layer?: LayerName): Promise<(tx: never) => Db> {
  if (layer === 'prisma') return fromPrisma;
  if (layer === 'kysely') return fromKysely;
  if (layer !== 'drizzle')
    return (tx: ClientBase) => ({ executeSql: (sql, values) => tx.query(sql, values) });
  const { sql } = await import('drizzle-orm');
  return (tx) => fromDrizzle(tx, sql);
}

async function start({ url, feature }: Setup): Promise<PgBoss> {
  // Commits that notify take turns, so it notifies only in the rows where a worker waits.
  const notify = feature === 'wake' || feature === 'flow';
  const boss = new PgBoss({ connectionString: url, useListenNotify: notify, schedule: false });
  boss.on('error', console.error);
  await boss.start();
  // A table of its own has only the indexes that its policy needs.
  const policy = POLICIES[feature ?? ''] ?? 'standard';
  await boss.createQueue(QUEUE, { notify, policy, partition: true });
  return boss;
}

const BURSTS = {
  batchSize: 2000,
  burstWhenBatchFull: true,
  // The shortest it allows: after a batch that is not full, it waits this long.
  pollingIntervalSeconds: 0.5,
  notifyPollingIntervalSeconds: 0.5,
};

/** Inserts a row for each job in the transaction that completes it, or that completes its batch. */
export async function write(setup: Setup, tally: Tally): Promise<void> {
  const boss = await start(setup);
  if (setup.side === 'pg-boss-batch') {
    const options = {
      ...BURSTS,
      batchSize: 500,
      localConcurrency: 4,
      transactional: true,
    } as const;
    await boss.work(QUEUE, options, (jobs: Job<Payload>[], tx: Db) =>
      tally(jobs.length, () => tx.executeSql(INSERT_MANY, [jobs.map((job) => job.data.n)])),
    );
    return;
  }
  // A transactional worker of single jobs would wait for a poll after each.
  const [layer, adapt] = [await layerOf({ ...setup, layer: 'pg' }), await adapterOf('pg')];
  await boss.work<Payload>(QUEUE, BURSTS, (jobs) =>
    inLoops(CONCURRENCY, jobs.length, (index) =>
      tally(1, () =>
        layer.transaction(async (tx) => {
          await layer.run(tx, INSERT_ONE, jobs[index]!.data.n);
          await boss.complete(QUEUE, jobs[index]!.id, null, { db: adapt(tx as never) });
        }),
      ),
    ),
  );
}

/** `pg-boss` has one fetch loop; `pg-boss-N` has N, which share the concurrency. */
export function open(setup: Setup): QueueSide {
  const { side, feature, layer } = setup;
  const loops = Number(side.split('-')[2] ?? 1);

  function optionsOf({ priority, unique, orderingKey, group }: NewJob): Omit<JobInsert, 'data'> {
    return {
      ...(priority && { priority: -priority }),
      ...((unique ?? orderingKey) && { singletonKey: unique ?? orderingKey }),
      ...(group && { group: { id: group } }),
    };
  }

  return {
    async producer() {
      const boss = await start(setup);
      const adapt = await adapterOf(layer);
      return {
        enqueueInLayer: (tx, job) => boss.send(QUEUE, job.payload, { db: adapt(tx as never) }),
        enqueue: (job) => boss.send(QUEUE, job.payload, optionsOf(job)),
        enqueueMany: (jobs) =>
          boss.insert(
            QUEUE,
            jobs.map((job) => ({ data: job.payload, ...optionsOf(job) })),
          ),
        enqueueIn: (manager, job) =>
          boss.send(QUEUE, job.payload, {
            db: { executeSql: async (sql, values) => ({ rows: await manager.query(sql, values) }) },
          }),
        enqueueFlow: (graph) =>
          boss.flow(
            Object.entries(graph).map(([ref, dependsOn], n) => ({
              ref,
              name: QUEUE,
              data: { n },
              dependsOn,
            })),
          ),
        close: () => boss.stop(),
      };
    },

    async work({ concurrency, groupConcurrency }, handler) {
      const boss = await start(setup);
      const workerId = await boss.work<Payload>(
        QUEUE,
        { ...BURSTS, localConcurrency: loops, ...(groupConcurrency && { groupConcurrency }) },
        (jobs) => inLoops(concurrency / loops, jobs.length, (index) => handler(jobs[index]!.data)),
      );
      if (feature !== 'flow') return;

      // Left alone it releases dependents once a second at best, which would time only that wait.
      boss.on('flow', () => boss.notifyWorker(workerId));
      const resolve = (): void => void boss.resolveFlow().then(() => setTimeout(resolve, 20));
      resolve();
    },
  };
}
