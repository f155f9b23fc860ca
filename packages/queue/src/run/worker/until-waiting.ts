import type { BaseJob } from '../../model/job.js';
import { RunningJob } from './running-job.js';

/**
 * Calls a handler from inside code that wraps it. A handler that begins to wait never returns, so this
 * then gives nothing in its place, and the wrapping code can release what it holds.
 */
export function untilWaiting(
  job: BaseJob | BaseJob[],
  handle: () => Promise<unknown>,
): Promise<unknown> {
  // A batch cannot wait, and a replay for compensations must not seem to have reached its end.
  const canWait = job instanceof RunningJob && !job.isCompensating;
  const run = canWait ? RunningJob.contextOf(job).attempt.run : undefined;
  if (!run) return handle();
  const outer = run.onSuspend;
  return new Promise((resolve) => {
    const end = (value?: unknown): void => {
      run.onSuspend = outer;
      resolve(value);
    };
    run.onSuspend = end;
    const handled = handle();
    handled.then(end, () => end(handled));
  });
}
