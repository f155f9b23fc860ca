import type { EntityManager } from 'typeorm';
import type { Receipt } from '../ledger/evidence.js';
import { groupBy, type History, type Job } from '../ledger/history.js';
import { briefWork, type Workload } from './workload.js';

/** A diamond: each job's parents, by index. */
const PARENTS = [[], [0], [0], [1, 2]];

/** It takes a moment, so that faults find the transaction open. */
function writeReceipt(manager: EntityManager, { id, name, run }: Receipt): Promise<unknown> {
  return manager.query('insert into receipts select $1, $2, $3 from pg_sleep(0.02)', [
    id,
    name,
    run,
  ]);
}

function receiptsByJob(history: History): Map<string, Receipt[]> {
  const lists = groupBy(history.evidence.receipts, (receipt) => receipt.id);
  return new Map(lists.map((list) => [list[0]!.id, list]));
}

function withParents(history: History): { job: Job; parents: Job[] }[] {
  return groupBy(history.jobsOf('flow'), (job) => job.call).flatMap((flow) =>
    flow.map((job) => ({
      job,
      parents: PARENTS[job.payload.index!]!.map((i) => flow.find((j) => j.payload.index === i)!),
    })),
  );
}

export const completeWith: Workload = {
  queue: 'completeWith',
  produce: (producer) =>
    producer.offer({ queue: 'completeWith', count: 4, plan: briefWork(producer.random) }),
  work: (job, { run, failAsPlanned }) =>
    job.completeWith(async (manager) => {
      await writeReceipt(manager, { id: job.id, name: 'paid', run });
      failAsPlanned();
      return run;
    }),
  invariants: {
    'completeWith writes exactly once, in the run that completed': (history, expect) => {
      const receipts = receiptsByJob(history);
      for (const job of history.jobsOf('completeWith')) {
        const own = receipts.get(job.id);
        expect(own?.length === 1 && own[0]!.run === job.result, { job, own });
      }
    },
  },
};

export const steps: Workload = {
  queue: 'steps',
  produce: (producer) =>
    producer.offer({ queue: 'steps', count: 2, plan: briefWork(producer.random) }),
  async work(job, { run, failAsPlanned, maySleep }) {
    const step = (name: string): Promise<void> =>
      job.step(
        name,
        async (manager) => void (await writeReceipt(manager, { id: job.id, name, run })),
        {
          transaction: true,
        },
      );
    await step('charge');
    failAsPlanned();
    maySleep();
    await job.sleep('pack', 100);
    await step('ship');
  },
  invariants: {
    'each transactional step writes exactly once': (history, expect) => {
      const receipts = receiptsByJob(history);
      for (const job of history.jobsOf('steps')) {
        const names = receipts.get(job.id)?.map((receipt) => receipt.name);
        expect(names?.sort().join() === 'charge,ship', { job, names });
      }
    },
  },
};

export const flow: Workload = {
  queue: 'flow',
  produce: (producer) =>
    producer.offer({
      queue: 'flow',
      count: PARENTS.length,
      plan: () => (producer.random.oneIn(20) ? { fails: 'always' } : briefWork(producer.random)()),
      async send(payloads, manager) {
        const nodes = payloads.map((payload, i) => [
          `n${i}`,
          { queue: 'flow', payload, after: PARENTS[i]!.map((parent) => `n${parent}`) },
        ]);
        const ids = await producer.app.queue.enqueueFlow(Object.fromEntries(nodes), { manager });
        return payloads.map((_, i) => ({ id: ids[`n${i}`]! }));
      },
    }),
  async work(job, { run, ledger, failAsPlanned }) {
    ledger.note('inputs', run, Object.values((await job.inputs()) as object));
    failAsPlanned();
  },
  invariants: {
    'no job starts before its parents, and it gets their results': (history, expect) => {
      const inputs = history.notes('inputs');
      for (const { job, parents } of withParents(history)) {
        const results = parents.map((parent) => parent.result).sort();
        for (const run of job.runs) {
          const given = (inputs.get(run.run)?.value as string[] | undefined) ?? results;
          const isAfter = parents.every(
            ({ accepted }) => accepted?.end && accepted.end.at <= run.at,
          );
          expect(isAfter && given.sort().join() === results.join(), { run, given, parents });
        }
      }
    },
    'no flow is left blocked without a dead parent': (history, expect) => {
      for (const { job, parents } of withParents(history)) {
        // A blocked parent is checked in its turn, and a flow's first job has none.
        const hasCause = parents.some(({ state }) => state === 'dead' || state === 'blocked');
        expect(job.state !== 'blocked' || hasCause, { job, parents });
      }
    },
  },
};
