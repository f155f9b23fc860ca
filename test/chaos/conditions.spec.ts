import { runChaos, verify } from './run.js';

const SHORT = { seed: 1, jobs: 1, producers: 1, workers: 2, faults: ['cut sockets'] };
const broken = (evidence) =>
  Object.entries(verify(evidence)).filter(([, { violations }]) => violations > 0);

test('crashes and failovers that lose commits leave no job stuck, with all tables published', async () => {
  const conditions = ['async-commit', 'lagging-standby', 'publication'];
  const { lossy, lossless } = await runChaos({ ...SHORT, conditions });
  expect(broken(lossy)).toEqual([]);
  expect(broken(lossless)).toEqual([]);
  expect(Object.keys(verify(lossless))).toContain('every second start is explained');

  // The faults did lose commits: some job ran whose enqueue Postgres has forgotten.
  const kept = new Set(lossy.jobs.map(({ payload }) => payload.call));
  const ran = lossy.entries.filter(({ type, queue }) => type === 'start' && queue !== 'debounce');
  expect(ran.some(({ call }) => !kept.has(call))).toBe(true);
}, 300_000);

test('outcomes that together outlast the statement timeout are all recorded', async () => {
  const { lossless } = await runChaos({
    ...SHORT,
    conditions: ['statement-timeout'],
    queues: ['together', 'slow'],
    faults: ['short freeze'],
  });
  expect(broken(lossless)).toEqual([]);
  expect(lossless.jobs.filter(({ queue }) => queue === 'together')).not.toEqual([]);
}, 200_000);
