import type { BaseJob } from '../../model/job.js';
import { RunningJob } from './running-job.js';

/**
 * Tells `listener` when one of a run's attempts fails without a throw: by `job.fail`, or by an abort
 * that its handler may ignore. Listening to `job.signal` would cost more than a quick job.
 */
export function watchFailures(
  jobs: readonly BaseJob[],
  listener: (error: unknown, areAllAborted: boolean) => void,
): void {
  const attempts = jobs.map((job) => RunningJob.contextOf(job as RunningJob).attempt);
  const tell = (error: unknown): void =>
    listener(
      error,
      attempts.every(({ abortReason }) => abortReason),
    );
  for (const attempt of attempts) attempt.onFailure = tell;
}
