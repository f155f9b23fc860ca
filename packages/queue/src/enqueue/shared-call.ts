import { type Draft, weightOf } from './job-drafter.js';
import type { Enqueued } from './job-sender.js';

/** One caller's enqueue, on its way in a statement that it shares with others. */
export interface SharedCall {
  draft: Draft;
  /** The unique, debounce or throttle key with its scope. Empty for a job with none. */
  key: string;
  weight: number;
  resolve(result: Enqueued): void;
  reject(error: unknown): void;
}

/** The most that the calls of one statement weigh. */
export const BATCH_WEIGHT = 4_000_000;
/** About what a waiting call costs in memory besides its payload. It makes a batch 8,000 calls at most. */
const CALL_WEIGHT = 500;

export function weightOfCall(draft: Draft): number {
  return CALL_WEIGHT + weightOf(draft);
}

export function keyOf({ queue, options }: Draft): string {
  const key = options?.dedupe_key ?? (options?.throttle_key && `t${options.throttle_key}`);
  return key ? `${queue}\0${options?.group_key ?? ''}\0${key}` : '';
}
