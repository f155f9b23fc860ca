import { randomBytes } from 'node:crypto';
import type { NewJob } from '../sides/side.js';

/** Describes jobs in a form that can be sent to another process. */
export interface JobShape {
  /** Of text that does not compress. */
  bytes?: number;
  /** Jobs take these in turn. */
  priorities?: number[];
  delay?: number;
  /** How many keys, groups or kinds the jobs are spread over, in turn. */
  orderingKeys?: number;
  groups?: number;
  kinds?: number;
  /** Each run of this many jobs has fresh unique keys, and the next run repeats them. */
  uniqueRun?: number;
  background?: boolean;
}

export interface Backlog extends JobShape {
  count: number;
}

export function jobMaker(shape: JobShape): (n: number) => NewJob {
  const { bytes, priorities, delay, orderingKeys, groups, kinds, uniqueRun, background } = shape;
  const text = bytes && randomBytes(bytes * 0.75).toString('base64');
  const prefix = background ? 'background' : 'key';
  return (n) => {
    const job: NewJob = { payload: { n } };
    if (text) job.payload.text = text;
    if (background) job.payload.background = true;
    if (priorities) job.priority = priorities[n % priorities.length];
    if (delay) job.delay = delay;
    if (orderingKeys) job.orderingKey = `${prefix}-${n % orderingKeys}`;
    if (groups) job.group = `${prefix}-${n % groups}`;
    if (kinds) job.kind = `kind-${n % kinds}`;
    if (uniqueRun) job.unique = `${Math.floor(n / uniqueRun / 2)}-${n % uniqueRun}`;
    return job;
  };
}
