import { randomInt } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import type { DeployOptions } from 'nestjs-pg-queue';
import type { EntityManager } from 'typeorm';
import { times } from '../../support/times.js';
import { groupBy, type History } from '../ledger/history.js';
import { briefWork, type Workload } from './workload.js';

/** A sender's payload. It comes from no call. */
interface Errand {
  to: string;
  number: number;
}

const SENDERS = 3;
const STEPS = ['a', 'b', 'c'];

/** Its `run` is how many receipts the job had before, which gives their order. */
async function writeReceipt(manager: EntityManager, id: string, name: string): Promise<void> {
  await manager.query(
    'insert into receipts select $1, $2, (select count(*) from receipts where job_id = $1) from pg_sleep(0.01)',
    [id, name],
  );
}

function receiptsByJob({ evidence }: History): Map<string, string[]> {
  return new Map(
    groupBy(evidence.receipts, ({ id }) => id).map((list) => [
      list[0]!.id,
      list.sort((a, b) => Number(a.run) - Number(b.run)).map(({ name }) => name),
    ]),
  );
}

/** Each job waits, with no timeout, for its children and for a message from each. A lost wake-up leaves it stuck. */
export const parent: Workload = {
  queue: 'parent',
  produce: (producer) => producer.offer({ queue: 'parent', plan: briefWork(producer.random) }),
  async work(job, { failAsPlanned, maySleep }) {
    const senders = times(SENDERS, (number) => ({
      queue: 'sender',
      payload: { to: job.id, number },
    }));
    const receiveAll = async (): Promise<void> => {
      for (let count = 0; count < SENDERS; count++) {
        const message = await job.receive(`receive ${count}`, { names: ['number'] });
        const write = (manager: EntityManager): Promise<void> =>
          writeReceipt(manager, job.id, String(message!.payload));
        await job.step(`write ${count}`, write, { transaction: true });
        failAsPlanned();
      }
    };
    maySleep();
    await Promise.all([job.children('senders', senders), receiveAll()]);
  },
  invariants: {
    'each committed message is received exactly once': (history, expect) => {
      const receipts = receiptsByJob(history);
      for (const job of history.jobsOf('parent')) {
        const numbers = receipts.get(job.id)?.sort();
        expect(numbers?.join() === times(SENDERS, String).join(), { job, numbers });
      }
    },
    'no job is parked with its wait satisfied': (history, expect) => {
      for (const job of history.jobsOf('parent')) expect(job.state === 'completed', job);
    },
    'children are made once, and end before their parent': (history, expect) => {
      const families = groupBy(history.jobsOf('sender'), ({ payload }) => (payload as Errand).to);
      for (const children of families) {
        const end = history.jobs.get((children[0]!.payload as Errand).to)?.accepted?.end;
        const areOver = children.every(
          ({ accepted }) => accepted?.end && end && accepted.end.at <= end.at,
        );
        expect(children.length === SENDERS && areOver, children);
      }
    },
  },
};

/** Sends its message alone and twice, or in a transaction, or in one that follows a rollback. */
export const sender: Workload = {
  queue: 'sender',
  async work(job, tools) {
    const queue = await tools.queue;
    const { to, number } = job.payload as unknown as Errand;
    const send = (payload: unknown, unique?: string): Promise<boolean> =>
      queue.sendTo(to, 'number', payload, { unique });
    // A message sent alone can be lost with its commit, as an enqueue can, and its parent would wait for ever.
    if (number === 0 && !tools.losesCommits)
      return Promise.all([send(number, 'first'), send(number, 'first')]);
    if (number === 2) {
      const rollBack = (): Promise<never> =>
        send('rolled back').then(() => Promise.reject(new Error('planned')));
      await job.step('roll back', rollBack, { transaction: true }).catch(() => undefined);
    }
    return job.step('send', () => send(number).then(() => sleep(20)), { transaction: true });
  },
};

export const saga: Workload = {
  queue: 'saga',
  async produce(producer) {
    const { admin, ledger, random } = producer;
    const plan = random.oneIn(3) ? () => ({ fails: 'always' as const }) : briefWork(random);
    const [id] = await producer.offer({ queue: 'saga', plan });
    if (!id || !random.oneIn(3)) return;
    await sleep(random.between(0, 200));
    ledger.note('cancelling', id);
    await admin.cancel(id).catch(() => false);
  },
  async work(job, { failAsPlanned, maySleep }) {
    for (const name of STEPS) {
      await job.step(name, (manager) => writeReceipt(manager, job.id, name), {
        transaction: true,
        compensate: (_, manager) => writeReceipt(manager, job.id, `undo ${name}`),
      });
      maySleep();
      await job.sleep(`after ${name}`, 40);
    }
    failAsPlanned();
  },
  invariants: {
    'each finished step of a failed workflow is compensated, last first, and none of a completed one':
      (history, expect) => {
        const receipts = receiptsByJob(history);
        for (const job of history.jobsOf('saga')) {
          const written = receipts.get(job.id) ?? [];
          const done = STEPS.filter((name) => written.includes(name));
          const undone = done.map((name) => `undo ${name}`).reverse();
          const wanted = job.state === 'completed' ? STEPS : [...done, ...undone];
          expect(written.join() === wanted.join(), { job, written });
        }
      },
  },
};

/**
 * Goes past a failure and a race, neither of which would go the same way twice. Each job meets two deploys
 * on its way: one renames its payment and forgets to say so, and the next mends that and adds a step.
 */
export const checkout: Workload = {
  queue: 'checkout',
  produce: (producer) => producer.offer({ queue: 'checkout', plan: briefWork(producer.random) }),
  async work(job, tools) {
    const age = Date.now() - job.createdAt.getTime();
    const release = age < 200 ? 1 : age < 500 ? 2 : 3;
    const write = (receipt: string, name = receipt, options: DeployOptions = {}): Promise<void> =>
      job.step(name, (manager) => writeReceipt(manager, job.id, receipt), {
        transaction: true,
        ...options,
      });
    const pay = (way: string): Promise<void> =>
      write(way, release === 1 ? way : `pay by ${way}`, release === 3 ? { renamedFrom: way } : {});
    const coin = (): boolean => randomInt(2) === 0;

    tools.maySleep();
    if (release === 3) await job.step('screen', () => true, { added: true });
    try {
      await job.step('authorise', () => coin() || Promise.reject(new Error('declined')));
      await pay('card');
    } catch (error) {
      if ((error as Error).message !== 'declined') throw error;
      await pay('wallet');
    }
    const quote = job.step('quote', () => sleep(coin() ? 1 : 80, 'ship'));
    await write(await Promise.race([quote, job.sleep('patience', 40).then(() => 'give up')]));
    await job.sleep('until the next deploy', 300);
    tools.failAsPlanned();
    await write('close');
  },
  invariants: {
    'a replay takes the way of the first run through catches, races and deploys': (
      history,
      expect,
    ) => {
      const receipts = receiptsByJob(history);
      for (const job of history.jobsOf('checkout')) {
        const written = receipts.get(job.id)?.join();
        expect(/^(card|wallet),(ship|give up),close$/.test(written ?? ''), { job, written });
      }
    },
  },
};
