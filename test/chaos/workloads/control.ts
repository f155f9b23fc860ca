import { setTimeout as sleep } from 'node:timers/promises';
import { groupBy, type History, pairs, type Run } from '../ledger/history.js';
import type { Expect } from '../ledger/invariant.js';
import { now } from '../ledger/ledger.js';
import { briefWork, type Workload } from './workload.js';

const GROUPS = ['a', 'b', 'c'];
const CONCURRENCY = { globalConcurrency: 5, groupConcurrency: 3 };
const RATES = { rateLimit: { max: 30, per: 1000 }, groupRateLimit: { max: 14, per: 1000 } };
/** The machine may set a process aside between its last look at the clock and the ledger's. */
const PREEMPTION_MS = 100;
const PAUSE_MS = 2000;
const CANCELLABLE_MS = 2500;
const ABORT_WITHIN_MS = 2000;

const byGroup = (runs: Run[]): Run[][] => groupBy(runs, (run) => run.group);

function expectAtOnce(most: number, runs: Run[], history: History, expect: Expect): void {
  let active: { run: Run; until: number }[] = [];
  for (const run of runs) {
    active = [...active, { run, until: history.ownedUntil(run) }].filter((a) => a.until > run.at);
    expect(active.length <= most, active);
  }
}

function expectRate(limit: { max: number; per: number }, runs: Run[], expect: Expect): void {
  for (const [first, last] of pairs(runs, limit.max)) {
    expect(last.at - first.at >= limit.per - PREEMPTION_MS, [first, last]);
  }
}

/** Bursts for one group, so that the limits bind now and then and the backlog stays small. */
function bursts(
  queue: string,
  count: number,
  everyMs: number,
): Pick<Workload, 'queue' | 'everyMs' | 'produce'> {
  return {
    queue,
    everyMs: () => everyMs,
    produce: (producer) => {
      const { random } = producer;
      const options = { group: random.pick(GROUPS), priority: random.pick([0, 1, 2]) };
      return producer.offer({ queue, count, options, plan: briefWork(random) });
    },
  };
}

export const concurrency: Workload = {
  ...bursts('concurrency', 8, 1000),
  options: CONCURRENCY,
  invariants: {
    'no more jobs run at once than the queue or their group may': (history, expect) => {
      const runs = history.runsOf('concurrency');
      expectAtOnce(CONCURRENCY.globalConcurrency, runs, history, expect);
      for (const own of byGroup(runs))
        expectAtOnce(CONCURRENCY.groupConcurrency, own, history, expect);
    },
  },
};

export const rate: Workload = {
  ...bursts('rate', 20, 2500),
  options: RATES,
  invariants: {
    'no window has more starts than the queue or their group may': (history, expect) => {
      // A process that is frozen just before it calls a handler starts that job late.
      const runs = history
        .runsOf('rate')
        .filter(
          ({ process, at }) =>
            !history.faultsOn(process, at, at).some((f) => /freeze|stall/.test(f.kind)),
        );
      expectRate(RATES.rateLimit, runs, expect);
      for (const own of byGroup(runs)) expectRate(RATES.groupRateLimit, own, expect);
    },
  },
};

export const pause: Workload = {
  queue: 'pause',
  async produce(producer) {
    const { admin, ledger, random } = producer;
    const group = producer.freshName();
    const endsAt = now() + PAUSE_MS;
    try {
      // For a time, so that the pause ends even if this process does.
      await admin.pause('pause', { group, for: PAUSE_MS });
    } catch {
      return;
    }
    ledger.note('paused', group, endsAt);
    await producer.offer({ queue: 'pause', count: 3, options: { group } });
    await sleep(random.between(100, 400));
    ledger.note('resuming', group);
    await admin.resume('pause', { group }).catch(() => undefined);
  },
  invariants: {
    'no job starts during its pause': (history, expect) => {
      const [pauses, resumes] = [history.notes('paused'), history.notes('resuming')];
      for (const run of history.runsOf('pause')) {
        const endsAt = pauses.get(run.group!)!.value as number;
        expect(run.at >= Math.min(endsAt, resumes.get(run.group!)?.at ?? Infinity), run);
      }
    },
  },
};

export const cancel: Workload = {
  queue: 'cancel',
  async produce(producer) {
    const { admin, ledger, random } = producer;
    const [id] = await producer.offer({
      queue: 'cancel',
      options: { delay: random.between(0, 100) },
      plan: () => ({ workMs: random.oneIn(3) ? 100 : CANCELLABLE_MS }),
    });
    if (!id) return;
    await sleep(random.between(0, 300));
    ledger.note('cancelling', id);
    if (await admin.cancel(id).catch(() => false)) ledger.note('cancelled', id);
  },
  invariants: {
    'a cancel stands and reaches the handler, and nothing else cancels': (history, expect) => {
      const [asked, confirmed] = [history.notes('cancelling'), history.notes('cancelled')];
      for (const job of history.jobs.values()) {
        // The debounced jobs that give way to newer ones are checked with their calls.
        if (job.state === 'cancelled' && job.queue !== 'debounce') expect(asked.has(job.id), job);
      }
      for (const [id, { at }] of confirmed) {
        const job = history.jobs.get(id);
        const ranOn = job?.runs.some(({ process, end }) => {
          const isLate = end !== undefined && end.at > at + ABORT_WITHIN_MS;
          return isLate && history.faultsOn(process, at, end.at).length === 0;
        });
        expect(job?.state === 'cancelled' && !ranOn, { at, job });
      }
    },
  },
};
