import type { StoredOptions } from '../../model/enqueue-options.js';
import type { ErrorRecord } from '../../model/error-record.js';
import type { ChildCounts } from '../../model/job.js';
import type { StoredResult } from '../../model/stored-result.js';

export type EndState = 'completed' | 'dead' | 'cancelled';

/** A job in memory. It stays after its end, whatever its `keepFor`. */
export interface MemoryJob {
  readonly id: string;
  readonly queue: string;
  /** On the real clock, since `idempotencyKey` is made from it. */
  createdAt: number;
  /** On the store's clock. */
  runAt: number;
  startedAt?: number;
  endedAt?: number;
  payloadJson: string;
  payloadReplacedAt?: number;
  options: StoredOptions;
  attempt: number;
  /** A job that is `held` waits for a feature to open it, and one that is `open` for its turn. */
  phase: 'held' | 'open' | 'running' | EndState;
  progressJson?: string;
  result?: StoredResult;
  /** The message of its last failed attempt. */
  error?: string;
  errors?: (ErrorRecord & { attempt: number; at: number })[];
  handlerMaxAttempts?: number | null;
  /** The next job with its unique key, which waits for this one to end. */
  follower?: MemoryJob;
  flowId?: string;
  inFlow?: boolean;
  hasSteps?: boolean;
  /** It waits for a message or for children. Without a timeout, it is `held`. */
  isParked?: boolean;
  version?: number;
  parentId?: string;
  children?: ChildCounts;
  /** The job that runs its compensations, and on that one the id of this. */
  compensator?: MemoryJob;
  compensatesId?: string;
  /** Someone waits for it, so its changes are announced. */
  watched?: boolean;
}

/** A key with its scope: equal keys of other queues or groups have nothing to do with it. */
export function scopedKey(queue: string, options: StoredOptions, key: string): string {
  return JSON.stringify([queue, options.group_key ?? '', key]);
}
