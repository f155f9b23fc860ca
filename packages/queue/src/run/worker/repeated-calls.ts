import type { BaseJob } from '../../model/job.js';

/** Kept apart from the jobs, so that those whose handler is called once pay nothing. */
const repeats = new WeakMap<BaseJob, number>();

/** Notes that a wrapper calls the handler of these jobs again, within one attempt. */
export function noteRepeat(jobs: readonly BaseJob[]): void {
  for (const job of jobs) repeats.set(job, repeatsOf(job) + 1);
}

export function repeatsOf(job: BaseJob): number {
  return repeats.get(job) ?? 0;
}
