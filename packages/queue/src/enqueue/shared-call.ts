import { weightOf } from './call-size.js';
import type { Draft } from './job-drafter.js';

/** One caller's job or flow, on its way in a statement that it shares with others. */
export interface SharedCall {
  drafts: readonly Draft[];
  /** The unique, debounce or throttle key with its scope. Empty for a job with none. */
  key: string;
  weight: number;
  /** Gets the whole statement's results, and where its own begin. */
  resolve(results: unknown[], first: number): void;
  reject(error: unknown): void;
}

/** The most that the calls of one statement weigh. */
export const BATCH_WEIGHT = 4_000_000;
/** About what a waiting job costs in memory besides its payload. It makes a batch 8,000 jobs at most. */
const JOB_WEIGHT = 500;

export function weightOfCall(drafts: readonly Draft[]): number {
  let weight = 0;
  for (const draft of drafts) weight += JOB_WEIGHT + weightOf(draft);
  return weight;
}

export function keyOf({ queue, options }: Draft): string {
  const key = options?.dedupe_key ?? (options?.throttle_key && `t${options.throttle_key}`);
  return key ? `${queue}\0${options?.group_key ?? ''}\0${key}` : '';
}
