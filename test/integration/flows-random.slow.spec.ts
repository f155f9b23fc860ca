import fc from 'fast-check';
import { PermanentError, QueueAdmin } from 'nestjs-pg-queue';
import { eventually } from '../support/index.js';
import { handler } from '../support/nest-app.js';
import { jobsHarness } from './jobs-harness.js';

const { db, start } = await jobsHarness();
const QUEUES = ['a', 'b', 'c'];

/** A job may come after any of those before it, so the graph has no cycle. */
const graphs = fc.array(
  fc.record({
    queue: fc.constantFrom(...QUEUES),
    parents: fc.array(fc.nat(), { maxLength: 3 }),
    act: fc.constantFrom('return', 'return', 'return', 'completeWith', 'fail once', 'sleep', 'die'),
    options: fc.constantFrom(
      {},
      {},
      { priority: -1 },
      { delay: 20 },
      { group: 'g' },
      { orderingKey: 'k' },
    ),
  }),
  { minLength: 1, maxLength: 14, size: 'max' },
);

const parentsOf = ({ parents }, n) => (n ? [...new Set(parents.map((parent) => parent % n))] : []);

/** Where each job must come to rest, and with what result, if those that die stay dead. */
function model(graph, dies) {
  const ends = [];
  for (const [n, job] of graph.entries()) {
    const before = parentsOf(job, n).map((parent) => ends[parent]);
    const result = before.reduce((sum, end) => sum + end.result, n + 1);
    if (before.some(({ state }) => state !== 'completed'))
      ends.push({ state: 'blocked', result: null });
    else if (dies && job.act === 'die') ends.push({ state: 'dead', result: null });
    else ends.push({ state: 'completed', result });
  }
  return ends;
}

test('random graphs on two apps end as the model says, before and after their dead are handled', async () => {
  let dies = true;
  const work = async (job) => {
    const { n, act } = job.payload;
    // A job that started early would miss an input, and give NaN or too small a sum.
    const result = Object.values(await job.inputs()).reduce((sum, input) => sum + input, n + 1);
    if (act === 'die' && dies) throw new PermanentError('dead');
    if (act === 'fail once' && job.attempt === 1) throw new Error('again');
    if (act === 'sleep') await job.sleep('pause', 5);
    return act === 'completeWith' ? job.completeWith(() => result) : result;
  };
  const providers = QUEUES.map((name) => handler(name, work, { backoff: () => 1, concurrency: 4 }));
  const apps = [await start({ providers }), await start({ providers })];
  const admin = apps[0].app.get(QueueAdmin);

  const sample = fc.sample(graphs, { seed: 20_270_101, numRuns: 60 });
  const flows = await Promise.all(
    sample.map((graph, index) => {
      const jobs = graph.map((job, n) => {
        const after = parentsOf(job, n).map((parent) => `n${parent}`);
        return [`n${n}`, { queue: job.queue, payload: { n, act: job.act }, after, ...job.options }];
      });
      // Children before their parents, too.
      return apps[index % 2].queue.enqueueFlow(
        Object.fromEntries(index % 3 ? jobs : jobs.reverse()),
      );
    }),
  );
  const settlesAt = (expected) =>
    eventually(
      async () => {
        const rows = await db.query('select id, state, result from pgqueue.jobs');
        const byId = new Map(rows.map(({ id, ...end }) => [id, end]));
        expect(
          sample.map((graph, index) => graph.map((_, n) => byId.get(flows[index][`n${n}`]))),
        ).toEqual(expected);
      },
      { interval: 200, timeout: 50_000 },
    );

  const stuck = sample.map((graph) => model(graph, true));
  expect(stuck.flat().filter(({ state }) => state === 'blocked').length).toBeGreaterThan(20);
  await settlesAt(stuck);

  dies = false;
  const isRetried = (index) => index % 2 === 0;
  await Promise.all(
    stuck.flatMap((ends, index) =>
      ends.map(
        ({ state }, n) =>
          state === 'dead' && admin[isRetried(index) ? 'retry' : 'cancel'](flows[index][`n${n}`]),
      ),
    ),
  );
  const cancelled = (end) =>
    end.state === 'completed' ? end : { state: 'cancelled', result: null };
  await settlesAt(
    sample.map((graph, index) =>
      isRetried(index) ? model(graph, false) : stuck[index].map(cancelled),
    ),
  );
  expect(
    await db.query('select from pgqueue.flow where unfinished <> 0 or expires_at is null'),
  ).toEqual([]);
});
