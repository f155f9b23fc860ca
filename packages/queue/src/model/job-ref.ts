import { invalidOption, type Rule, shape } from '@pg-queue/common';
import { jobKey } from './limits.js';
import { queueOf, type QueueRef } from './queue-definition.js';

/** Names the job that holds a `unique` key, or else the newest that did and is still kept. */
export interface JobKey<Queue extends QueueRef = QueueRef> {
  queue: Queue;
  key: string;
  /** The job's group, or null for none. Default: the one that `beforeEnqueue` sets in this context. */
  group?: string | null;
}

/** A job, by its id or by its `unique` key. */
export type JobRef = string | JobKey;

/** Either `id` is set, or `queue` and `key` are. All are null for text that is no job's id. */
export type ParsedJobRef = Record<'id' | 'queue' | 'key' | 'group', string | null>;

const group: Rule<string | null> = (value, name) => (value === null ? null : jobKey(value, name));
const keyShape = shape({ queue: queueOf, key: jobKey, group }, ['queue', 'key']);
const NO_JOB = { id: null, queue: null, key: null, group: null };

export function parseJobRef(job: unknown): ParsedJobRef {
  if (typeof job === 'string') return isJobId(job) ? { ...NO_JOB, id: job } : NO_JOB;
  if (typeof job === 'object' && job !== null) return { ...NO_JOB, ...keyShape(job, 'job') };
  throw invalidOption('A job id', 'a string, or { queue, key }', job);
}

/** A job as errors name it. A key may be personal data, so it is left out. */
export function describeJobRef(job: JobRef): string {
  return typeof job === 'string'
    ? `job ${job.slice(0, 40)}`
    : `job with that key in "${queueOf(job.queue)}"`;
}

/** Whether `id` could name a job. Other text names none; anything but text is a mistake. */
export function isJobId(id: unknown): boolean {
  if (typeof id !== 'string') throw invalidOption('A job id', 'a string', id);
  return /^[1-9]\d{0,18}$/.test(id) && BigInt(id) < 2n ** 63n;
}
