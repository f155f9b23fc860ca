import { times } from '../support/times.js';
import { search } from './search.js';

// main.ts runs a longer search.
test('generated handlers keep the promises of a workflow through crashes, cancels and deploys', async () => {
  const { failures, cases, holds } = await search(
    times(250, (seed) => seed),
    17,
  );
  expect(failures.slice(0, 3)).toEqual([]);
  expect(cases).toBeGreaterThan(2000);
  expect(holds).toBeGreaterThan(50);
}, 180_000);

test('so do those that go past a failure and then throw it, which have once failed', async () => {
  const { failures } = await search([253, 313, 326, 567, 672, 846, 1356, 1671, 1826, 2289], 41);
  expect(failures.slice(0, 3)).toEqual([]);
}, 180_000);
