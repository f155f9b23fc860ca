import { times } from '../support/times.js';
import { search } from './search.js';

// A longer search than the spec's: npm run ts -- test/workflows/main.ts FIRST_SEED SEEDS [STRIDE]
const [first = 0, count = 100, stride = 1] = process.argv.slice(2).map(Number);
const { failures, ...counts } = await search(
  times(count, (index) => first + index),
  stride,
);
for (const failure of failures.slice(0, 20)) console.log(JSON.stringify(failure));
console.log({ ...counts, failures: failures.length });
process.exitCode = failures.length > 0 ? 1 : 0;
