import { times } from '../support/times.js';
import { search } from './search.js';

// For a longer search, set SEEDS, and STRIDE=1 to try every point.
const [SEEDS, STRIDE] = [Number(process.env.SEEDS ?? 120), Number(process.env.STRIDE ?? 23)];
/** Those that go past a failure and then throw it have been the hardest. */
const ONCE_FAILED = [253, 313, 326, 567, 672, 846, 1356, 1671, 1826, 2289];

test(
  'generated handlers keep the promises of a workflow through crashes, cancels and deploys',
  async () => {
    const { failures, cases, holds } = await search(
      [...times(SEEDS, (seed) => seed), ...ONCE_FAILED],
      STRIDE,
    );
    expect(failures.slice(0, 3)).toEqual([]);
    expect(cases).toBeGreaterThan(5 * SEEDS);
    expect(holds).toBeGreaterThan(SEEDS / 5);
  },
  3000 * SEEDS,
);
