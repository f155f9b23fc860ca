import type { JobOptions } from 'nestjs-pg-queue';
import type { Producer } from '../agent/producer.js';
import { groupBy, pairs } from '../ledger/history.js';
import { briefWork, type Workload } from './workload.js';

/** Few, so that all producers contend for them. */
const KEYS = ['a', 'b', 'c'];
const WINDOW_MS = 700;
/** Postgres measures on the wall clock, which may drift from the ledger's. */
const DRIFT_MS = 5;

const often = (): number => 100;

function offerKeyed(
  producer: Producer,
  queue: string,
  optionsFor: (key: string) => JobOptions,
  count = 1,
): Promise<unknown> {
  const key = producer.random.pick(KEYS);
  return producer.offer({
    queue,
    key,
    count,
    options: optionsFor(key),
    plan: briefWork(producer.random),
  });
}

export const unique: Workload = {
  queue: 'unique',
  everyMs: often,
  produce: (producer) => offerKeyed(producer, 'unique', (key) => ({ unique: key, delay: 200 })),
  invariants: {
    'a unique key has one live job': (history, expect) => {
      const jobs = history.jobsOf('unique').filter((job) => job.accepted);
      for (const ofKey of groupBy(jobs, (job) => job.call?.key)) {
        ofKey.sort((a, b) => a.accepted!.at - b.accepted!.at);
        for (const [first, next] of pairs(ofKey)) {
          const nextExistedAt = Math.min(next.call!.doneAt, next.runs[0]!.at);
          expect(nextExistedAt >= first.accepted!.end!.at, [first, next]);
        }
      }
      for (const call of history.answeredCalls('unique')) {
        expect(history.jobs.get(call.reply.ids[0]!)?.call?.key === call.key, call);
      }
    },
  },
};

export const debounce: Workload = {
  queue: 'debounce',
  everyMs: often,
  produce: (producer) =>
    offerKeyed(producer, 'debounce', (key) => ({ debounce: { key, wait: 150 } })),
  invariants: {
    'a debounced call is followed by a run of its payload or a later one': (history, expect) => {
      for (const call of history.answeredCalls('debounce')) {
        let job = history.jobs.get(call.reply.ids[0]!);
        // One that has started and waits again gives way to the key's next job.
        if (job?.state === 'cancelled') {
          const { id } = job;
          job = history
            .jobsOf('debounce')
            .find((later) => later.call?.key === call.key && +later.id > +id && later.accepted);
        }
        const ran = history.calls.get(job?.accepted?.call ?? '');
        const isCurrent = ran && ran.key === call.key && ran.doneAt >= call.at;
        expect(isCurrent && job!.runs[0]!.at >= call.at, { call, job });
      }
    },
  },
};

export const throttle: Workload = {
  queue: 'throttle',
  everyMs: often,
  produce: (producer) =>
    offerKeyed(producer, 'throttle', (key) => ({ throttle: { key, window: WINDOW_MS } })),
  invariants: {
    'a throttle accepts one job a window, and refuses none outside it': (history, expect) => {
      const accepted = history.jobsOf('throttle').map((job) => job.call!);
      for (const calls of groupBy(accepted, (call) => call.key)) {
        for (const [a, b] of pairs(calls.sort((x, y) => x.at - y.at))) {
          expect(Math.max(a.doneAt, b.doneAt) - a.at >= WINDOW_MS - DRIFT_MS, [a, b]);
        }
      }
      for (const call of history.answeredCalls('throttle')) {
        const holder = history.jobs.get(call.reply.ids[0]!)?.call;
        const isInWindow = holder && call.at < holder.doneAt + WINDOW_MS + DRIFT_MS;
        expect(isInWindow && holder.key === call.key, [holder, call]);
      }
    },
  },
};

export const ordering: Workload = {
  queue: 'ordering',
  everyMs: () => 500,
  produce: (producer) => offerKeyed(producer, 'ordering', (key) => ({ orderingKey: key }), 2),
  invariants: {
    'an ordering key runs its jobs one by one, in order': (history, expect) => {
      const jobs = history.jobsOf('ordering').filter((job) => job.accepted);
      for (const line of groupBy(jobs, (job) => job.call?.key)) {
        line.sort((a, b) => a.accepted!.at - b.accepted!.at);
        let latestBegin = 0;
        const lastIndex = new Map<unknown, number>();
        for (const job of line) {
          const { call, payload } = job;
          // No job that ran before it was enqueued after it had committed.
          expect(latestBegin <= call!.doneAt && payload.index! > (lastIndex.get(call) ?? -1), job);
          latestBegin = Math.max(latestBegin, call!.at);
          lastIndex.set(call, payload.index!);
        }
        for (const [first, next] of pairs(line)) {
          expect(next.runs[0]!.at >= first.accepted!.end!.at, [first, next]);
        }
      }
    },
  },
};
