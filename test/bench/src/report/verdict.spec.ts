import { judge } from './verdict.js';

const row = (sides) => ({ sides, failures: [], seconds: 0 });
const results = {
  drain: row({ ours: { rate: [90, 500, 100] }, slow: { rate: [10] }, fast: { rate: [50, 70] } }),
  latency: row({
    ours: { median: [1], p99: [6] },
    quick: { median: [2], p99: [8] },
    even: { median: [3], p99: [4] },
  }),
  groups: row({ ours: { rate: [40] }, fast: { rate: [32] } }),
};
const rate = { work: '', figure: 'rate', unit: 'jobs/s' };
const p99 = { work: '', figure: 'p99', unit: 'ms' };

test('a rate is judged by its median against the fastest peer', () => {
  expect(judge({ ...rate, against: ['slow', 'fast'], atLeast: 2 }, 'drain', results)).toEqual({
    ours: '100 jobs/s',
    base: 'fast: 60',
    ratio: '1.67x',
    target: '≥ 2x',
    outcome: 'missed',
  });
});

test('a time is judged against the lowest, or against the best by another figure', () => {
  const line = { ...p99, against: ['quick', 'even'], atMost: 1 };
  expect(judge(line, 'latency', results)).toMatchObject({ base: 'even: 4', outcome: 'missed' });
  expect(judge({ ...line, bestBy: 'median' }, 'latency', results)).toMatchObject({
    base: 'quick: 8',
    outcome: 'met',
  });
});

test('the base can be in another row', () => {
  const line = { ...rate, against: ['ours'], inRow: 'drain', atLeast: 1 / 3 };
  expect(judge(line, 'groups', results)).toMatchObject({ ratio: '0.4x', outcome: 'met' });
});

test('a target is neither met nor missed while its base is unmeasured', () => {
  const line = { ...rate, against: ['absent'], atLeast: 2 };
  expect(judge(line, 'drain', results)).toMatchObject({ ratio: '', outcome: '' });
});

test("a target can be a difference, or a share of another row's ratio", () => {
  const later = { ...p99, against: ['even'], asDifference: true };
  expect(judge({ ...later, atMost: 2 }, 'latency', results).outcome).toBe('met');
  expect(judge({ ...later, atMost: 1.9 }, 'latency', results).outcome).toBe('missed');
  const share = { ...rate, against: ['fast'], atLeast: 0.8, ofRatioIn: 'drain' };
  expect(judge(share, 'groups', results)).toMatchObject({ target: '≥ 1.33x', outcome: 'missed' });
});
