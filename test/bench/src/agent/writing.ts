import { inLoops, now } from '../measure.js';
import { libraryOf } from '../sides/catalog.js';
import type { Setup } from '../sides/side.js';
import { WORKFLOWS, type Workflow, type WorkflowName } from '../sides/workflows.js';
import type { Tally } from '../sides/writing.js';

/** `done` resolves to when the first job began: once `total` are done, or `windowMs` after it. */
function tallyTo(total: number, windowMs?: number): { tally: Tally; done: Promise<number> } {
  let firstAt: number | undefined;
  let finish!: (firstAt: number) => void;
  const done = new Promise<number>((resolve) => (finish = resolve));
  const tally: Tally = async (count, work) => {
    if (firstAt === undefined) {
      firstAt = now();
      // A timer may fire up to a millisecond early.
      if (windowMs) setTimeout(finish, windowMs + 2, firstAt);
    }
    await work();
    if ((total -= count) === 0) finish(firstAt);
  };
  return { tally, done };
}

/** The operations of a process whose jobs write. Each gives the time at which its work began. */
export function writing(setup: Setup) {
  const isOurs = libraryOf(setup.side) === 'ours';

  return {
    async insertRows(count: number, windowMs: number): Promise<number> {
      const { tally, done } = tallyTo(count, windowMs);
      if (isOurs) {
        // With no queue, it resolves only after the last row.
        void (await import('../sides/ours-writing.js')).write(setup, count, tally);
      } else {
        await (await import('../sides/pg-boss.js')).write(setup, tally);
      }
      return done;
    },

    async runWorkflows(name: WorkflowName, count: number, atOnce: number): Promise<number> {
      const { tally, done } = tallyTo(count);
      const workflow: Workflow = (context, n) => tally(1, () => WORKFLOWS[name](context, n));
      const library = await (isOurs
        ? import('../sides/ours-writing.js')
        : import('../sides/dbos.js'));
      const side = await library.openWorkflow(setup, workflow, atOnce);
      const startedAt = now();
      await Promise.all([inLoops(atOnce, count, (n) => side.start(n)), done]);
      return startedAt;
    },
  };
}
