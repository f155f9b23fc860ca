import { createRequire } from 'node:module';
import { setTimeout as sleep } from 'node:timers/promises';
import type { INestApplicationContext, ModuleMetadata } from '@nestjs/common';
import { times } from '../../../support/times.js';
import { inLoops, now, timed } from '../measure.js';
import { QUEUE, type Setup } from '../sides/side.js';

/** The operations that only our side has. */
export function inspecting(setup: Setup) {
  const boot = async (metadata?: ModuleMetadata): Promise<INestApplicationContext> =>
    (await import('../sides/ours.js')).boot(setup, metadata);
  let resultDelays: Promise<number[]>;

  return {
    /** Counts what this process sends through the copy of `pg` that our package and TypeORM use. */
    async statementsDuring(ms: number): Promise<number> {
      const { Client } = createRequire(import.meta.resolve('nestjs-pg-queue'))('pg') as {
        Client: { prototype: { query: (...args: unknown[]) => unknown } };
      };
      const { query } = Client.prototype;
      let statements = 0;
      Client.prototype.query = function (...args) {
        statements++;
        return query.apply(this, args);
      };
      await sleep(ms);
      Client.prototype.query = query;
      return statements;
    },

    async statsMs(): Promise<number> {
      const { QueueAdmin } = await import('nestjs-pg-queue');
      const app = await boot();
      const ms = await timed(() => app.get(QueueAdmin).stats(QUEUE));
      await app.close();
      return ms;
    },

    /** The slowest of the four probes, each on its first call, when nothing is cached. */
    async healthMs(): Promise<number> {
      const terminus = await import('nestjs-pg-queue/terminus');
      const app = await boot({ imports: [terminus.PgQueueHealthModule] });
      const health = app.get(terminus.PgQueueHealthIndicator);
      const ms = Math.max(
        await timed(() => health.liveness('live')),
        await timed(() => health.readiness('ready')),
        await timed(() => health.queue('queue', { queue: QUEUE })),
        await timed(() => health.database('database')),
      );
      await app.close();
      return ms;
    },

    async addSchedules(count: number, cron: string): Promise<void> {
      const { ScheduleService } = await import('nestjs-pg-queue');
      const app = await boot();
      const schedules = app.get(ScheduleService);
      await inLoops(8, count, (n) =>
        schedules.upsert(`schedule-${n}`, { queue: QUEUE, cron, payload: { n } }),
      );
      await app.close();
    },

    /** Enqueues jobs, and leaves one caller waiting on the result of each. */
    async awaitResults(count: number): Promise<void> {
      const { QueueService } = await import('nestjs-pg-queue');
      const queue = (await boot()).get(QueueService);
      const jobs = await queue.enqueueMany(
        QUEUE,
        times(count, (n) => ({ payload: { n } })),
      );
      resultDelays = Promise.all(
        jobs.map(async ({ id }) => {
          const endedAt = (await queue.result(id, { timeout: '2m' })) as number;
          return now() - endedAt;
        }),
      );
    },

    resultDelays: (): Promise<number[]> => resultDelays,
  };
}
