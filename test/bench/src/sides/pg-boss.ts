import type { ClientBase } from 'pg';
import { fromDrizzle, fromKysely, fromPrisma, PgBoss, type Db, type JobInsert } from 'pg-boss';
import { inLoops } from '../measure.js';
import type { LayerName } from './layers.js';
import { QUEUE, type NewJob, type Payload, type QueueSide, type Setup } from './side.js';

const POLICIES = {
  unique: 'exclusive',
  ordering: 'key_strict_fifo',
  flow: 'standard',
  codec: 'standard',
};

/** pg-boss's own adapter for a data layer. */
async function adapterOf(layer?: LayerName): Promise<(tx: never) => Db> {
  if (layer === 'prisma') return fromPrisma;
  if (layer === 'kysely') return fromKysely;
  if (layer !== 'drizzle')
    return (tx: ClientBase) => ({ executeSql: (sql, values) => tx.query(sql, values) });
  const { sql } = await import('drizzle-orm');
  return (tx) => fromDrizzle(tx, sql);
}

/** `pg-boss` has one fetch loop; `pg-boss-N` has N, which share the concurrency. */
export function open({ side, url, feature, layer }: Setup): QueueSide {
  const loops = Number(side.split('-')[2] ?? 1);

  async function start(): Promise<PgBoss> {
    const boss = new PgBoss({ connectionString: url, useListenNotify: true, schedule: false });
    boss.on('error', console.error);
    await boss.start();
    await boss.createQueue(QUEUE, {
      notify: true,
      policy: feature ? POLICIES[feature] : 'standard',
    });
    return boss;
  }

  function optionsOf({ priority, unique, orderingKey, group }: NewJob): Omit<JobInsert, 'data'> {
    return {
      ...(priority && { priority: -priority }),
      ...((unique ?? orderingKey) && { singletonKey: unique ?? orderingKey }),
      ...(group && { group: { id: group } }),
    };
  }

  return {
    async producer() {
      const boss = await start();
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
      const boss = await start();
      const workerId = await boss.work<Payload>(
        QUEUE,
        {
          batchSize: 2000,
          burstWhenBatchFull: true,
          localConcurrency: loops,
          // The shortest it allows: after a batch that is not full, it waits this long.
          pollingIntervalSeconds: 0.5,
          notifyPollingIntervalSeconds: 0.5,
          ...(groupConcurrency && { groupConcurrency }),
        },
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
