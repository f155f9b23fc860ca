import type { BaseJob } from '../../model/job.js';
import { noteRepeat } from './repeated-calls.js';
import { RunningJob } from './running-job.js';

/** For a compensating job: has its compensations run in the caller's async context, and resolves after them. */
export const compensateHere = new WeakMap<BaseJob, () => Promise<void>>();

/**
 * Calls a handler from inside code that wraps it. A handler that begins to wait never returns, so this
 * then gives nothing in its place, and the wrapping code can release what it holds. So it does for
 * a replay that looks for compensations, once they have run. `isRepeat` marks each call after the first.
 */
export function untilWaiting(
  job: BaseJob | BaseJob[],
  handle: () => Promise<unknown>,
  isRepeat: boolean,
): Promise<unknown> {
  if (isRepeat) noteRepeat([job].flat());
  // A batch cannot wait.
  if (!(job instanceof RunningJob)) return handle();
  const compensated = job.isCompensating ? compensateHere.get(job)?.() : undefined;
  if (compensated) return Promise.race([handle(), compensated]);
  const { attempt } = RunningJob.contextOf(job);
  const { run } = attempt;
  if (!run) return handle();
  const outer = run.onSuspend;
  return new Promise((resolve) => {
    const end = (value?: unknown): void => {
      run.onSuspend = outer;
      resolve(value);
    };
    run.onSuspend = () => {
      end();
      const onReturn = (): void => attempt.workflow?.onReturn();
      handled.then(onReturn, onReturn);
    };
    const handled = handle();
    handled.then(end, () => end(handled));
  });
}
