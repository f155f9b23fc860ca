import { setTimeout as sleep } from 'node:timers/promises';
import { QueueEngine } from '@pg-queue/queue';
import { JobSchedule } from 'nestjs-pg-queue';
import { groupBy, pairs } from '../ledger/history.js';
import { now } from '../ledger/ledger.js';
import { briefWork, type Workload } from './workload.js';

const BULK = 1000;
const SINGLES = 20;
const BATCH_SIZE = 8;

/** Most of the run's jobs: in bulk, and in single calls that share statements. */
export const plain: Workload = {
  queue: 'plain',
  options: { concurrency: 24 },
  everyMs: (jobsPerSecond) => (1000 * BULK) / jobsPerSecond,
  produce: (producer) =>
    Promise.all([
      producer.offer({
        queue: 'plain',
        count: BULK,
        plan: (index) => (index === 0 ? { fails: 'once' } : {}),
      }),
      ...Array.from({ length: SINGLES }, () => producer.offer({ queue: 'plain' })),
    ]),
};

/** Jobs that come one by one to idle workers, so that their enqueues hand them over. */
export const single: Workload = {
  queue: 'single',
  options: { concurrency: 4 },
  everyMs: () => 20,
  follow: ({ app }, ledger) =>
    void app
      .get(QueueEngine)
      .connection.secret$.subscribe(() =>
        ledger.write({ type: 'note', topic: 'hand-over', subject: '' }),
      ),
  produce: (producer) => producer.offer({ queue: 'single', plan: briefWork(producer.random) }),
};

/** Jobs that a fault finds running, and whose retry still runs when their first owner returns. */
export const slow: Workload = {
  queue: 'slow',
  options: { concurrency: 50 },
  everyMs: () => 100,
  produce: (producer) => producer.offer({ queue: 'slow', count: 2 }),
  work: (job) => sleep(job.attempt === 1 ? 700 : 2000),
};

/** Jobs that are claimed together and end apart, so that a claim can lose some of its outcomes. */
export const mixed: Workload = {
  queue: 'mixed',
  options: { concurrency: 50 },
  produce: (producer) =>
    producer.offer({
      queue: 'mixed',
      count: 6,
      plan: (index) => ({ workMs: index === 0 ? 3000 : producer.random.between(1, 1500) }),
    }),
};

/** Jobs that end at the same moment, so that their outcomes share a statement. */
export const together: Workload = {
  queue: 'together',
  options: { batch: { size: 50 } },
  everyMs: () => 10_000,
  produce: (producer) => producer.offer({ queue: 'together', count: 50 }),
};

export const once: Workload = {
  queue: 'once',
  options: { maxAttempts: 1 },
  produce: (producer) => producer.offer({ queue: 'once', count: 5, plan: () => ({ workMs: 200 }) }),
  invariants: {
    'maxAttempts 1 never starts twice': (history, expect) => {
      for (const job of history.jobsOf('once')) expect(job.runs.length <= 1, job);
    },
  },
};

export const snooze: Workload = {
  queue: 'snooze',
  produce: (producer) =>
    producer.offer({
      queue: 'snooze',
      count: 3,
      plan: () => ({ wakeAt: now() + producer.random.between(100, 4000) }),
    }),
  invariants: {
    'a snoozed job waits out its time': (history, expect) => {
      for (const { runs, payload } of history.jobsOf('snooze')) {
        for (const [first, second] of pairs(runs)) {
          // With a higher attempt, the snooze was lost with its process.
          if (first.attempt === second.attempt) expect(second.at >= payload.wakeAt! - 2, runs);
        }
      }
    },
  },
};

export const batch: Workload = {
  queue: 'batch',
  options: { batch: { size: BATCH_SIZE, wait: 50 } },
  produce: (producer) =>
    producer.offer({ queue: 'batch', count: 13, plan: briefWork(producer.random) }),
  invariants: {
    'a batch keeps to its size, and its jobs fail alone': (history, expect) => {
      for (const runs of groupBy(history.runsOf('batch'), (run) => run.batch)) {
        const blamesOthers = runs.some(({ id }) =>
          history.jobs.get(id)?.errors.some((e) => (history.runs.get(e.message)?.id ?? id) !== id),
        );
        expect(runs.length <= BATCH_SIZE && !blamesOthers, runs);
      }
    },
  },
};

export const tick: Workload = {
  queue: 'tick',
  decorator: JobSchedule('* * * * * *', { name: 'tick', missed: 'all' }),
  invariants: {
    'each tick of a schedule makes one job': (history, expect) => {
      const ticks = history.jobsOf('tick').map((job) => Date.parse(job.tick!));
      for (const pair of pairs(ticks.sort((a, b) => a - b)))
        expect(pair[1] - pair[0] === 1000, pair);
    },
  },
};
