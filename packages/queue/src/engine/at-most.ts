import { withDeadline } from '../../../common/src/index.js';

/** Waits for `work` no longer than `ms`, and says whether it succeeded in time. */
export function atMost(ms: number, work: Promise<unknown>): Promise<boolean> {
  return withDeadline(work, ms, () => new Error('late')).then(
    () => true,
    () => false,
  );
}
