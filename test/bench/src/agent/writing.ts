import pg from 'pg';
import { inLoops, now } from '../measure.js';
import { libraryOf } from '../sides/catalog.js';
import { loadQueueSide } from '../sides/load.js';
import type { Setup } from '../sides/side.js';
import { WORKFLOWS, type Workflow, type WorkflowName } from '../sides/workflows.js';
import { CONCURRENCY, INSERT_ONE, type Tally } from '../sides/writing.js';

/** `done` resolves once `total` jobs are done, to when the first one began. */
function tallyTo(total: number): { tally: Tally; done: Promise<number> } {
  let firstAt: number | undefined;
  let finish!: (firstAt: number) => void;
  const done = new Promise<number>((resolve) => (finish = resolve));
  const tally: Tally = async (count, work) => {
    firstAt ??= now();
    await work();
    if ((total -= count) === 0) finish(firstAt);
  };
  return { tally, done };
}

/** The operations of a process whose jobs write. Each gives the time at which its work began. */
export function writing(setup: Setup) {
  const isOurs = libraryOf(setup.side) === 'ours';

  return {
    async insertRows(count: number): Promise<number> {
      const { tally, done } = tallyTo(count);
      if (isOurs) {
        await (await import('../sides/ours-writing.js')).write(setup, count, tally);
      } else {
        const pool = new pg.Pool({ connectionString: setup.url, max: CONCURRENCY });
        const side = await loadQueueSide(setup);
        await side.work({ concurrency: CONCURRENCY }, ({ n }) =>
          tally(1, () => pool.query(INSERT_ONE, [n])),
        );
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
