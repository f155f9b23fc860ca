import Sequencer from '@jest/test-sequencer';

/** The files that take longest, going by .nx/test-durations. One that started late would end alone. */
const FIRST = [
  /packaging/,
  /jobs-on-defaults/,
  /chaos/,
  /browser|model|\.slow\./,
  /faults|upgrade|sample-app|workflows|vitest/,
];

function rankOf({ path }) {
  const rank = FIRST.findIndex((pattern) => pattern.test(path));
  return rank < 0 ? FIRST.length : rank;
}

/** Jest orders files by their last run, which a fresh clone has not had. */
export default class LongFirst extends Sequencer {
  sort(tests) {
    return super.sort(tests).sort((a, b) => rankOf(a) - rankOf(b));
  }
}
