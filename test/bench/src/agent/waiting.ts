import { setTimeout as sleep } from 'node:timers/promises';
import { gate } from '../../../support/gate.js';
import { inLoops, now } from '../measure.js';
import { libraryOf } from '../sides/catalog.js';
import type { Setup } from '../sides/side.js';
import type { Workflow, WorkflowSide } from '../sides/workflows.js';

const WARM_UP = 20;
const SHORT_SLEEP_MS = 5;

/** The operations of a process whose workflows wait. Those for a rate give the time at which they began. */
export function waiting(setup: Setup) {
  const open = async (workflow: Workflow, atOnce: number): Promise<WorkflowSide> => {
    const isOurs = libraryOf(setup.side) === 'ours';
    const library = await (isOurs
      ? import('../sides/ours-writing.js')
      : import('../sides/dbos.js'));
    return library.openWorkflow(setup, workflow, atOnce);
  };

  /** Resolves once `count` workflows have come to their receive. */
  async function openReceivers(count: number, atOnce: number, onMessage: (sentAt: number) => void) {
    const [waiters, allWait] = [new Set<number>(), gate()];
    const side = await open(async (context, n) => {
      if (waiters.add(n).size === count) allWait.open();
      onMessage((await context.receive('go')) as number);
    }, atOnce);
    const [ids, startedAt] = [[] as string[], now()];
    await inLoops(atOnce, count, async (n) => (ids[n] = await side.begin(n)));
    await allWait;
    return { startedAt, send: (n: number) => side.send(ids[n]!, 'go', now()) };
  }

  return {
    async resumeAll(count: number, atOnce: number): Promise<number> {
      const done = gate();
      let left = count;
      const { startedAt, send } = await openReceivers(
        count,
        atOnce,
        () => --left === 0 && done.open(),
      );
      await Promise.all([inLoops(atOnce, count, send), done]);
      return startedAt;
    },

    /** Sends messages 20 ms apart, and gives how long each took to reach its workflow, in ms. */
    async timeResumes(count: number): Promise<number[]> {
      const [waits, done] = [[] as number[], gate()];
      const onMessage = (sentAt: number): unknown =>
        waits.push(now() - sentAt) === count && done.open();
      const { send } = await openReceivers(count, 10, onMessage);
      await sleep(300);
      for (let n = 0; n < count; n++) await Promise.all([send(n), sleep(20)]);
      await done;
      return waits.slice(WARM_UP);
    },

    /** Runs one workflow of `steps` steps, with a short sleep after each. */
    async runLong(steps: number): Promise<number> {
      const done = gate();
      const side = await open(async (context) => {
        for (let n = 0; n < steps; n++) {
          await context.step(`step-${n}`, () => Promise.resolve({ n }));
          await context.sleep(`sleep-${n}`, SHORT_SLEEP_MS);
        }
        done.open();
      }, 1);
      const startedAt = now();
      await Promise.all([side.start(0), done]);
      return startedAt;
    },

    async runParent(count: number, atOnce: number): Promise<number> {
      const done = gate();
      const side = await open(async (context, n) => {
        if (n >= 0) return n;
        const results = await context.children(count);
        if (results.length !== count || results.some((result, index) => result !== index)) {
          throw new Error('The parent got wrong results.');
        }
        done.open();
      }, atOnce);
      const startedAt = now();
      await Promise.all([side.start(-1), done]);
      return startedAt;
    },
  };
}
