import type { ErrorRecord } from '../../model/error-record.js';
import type { StoredResult } from '../../model/stored-result.js';
import type { Attempt } from '../ownership/attempt.js';

/** How an attempt ended. `released` was handed back unstarted. */
export interface Outcome {
  attempt: Attempt;
  kind: 'completed' | 'retried' | 'dead' | 'cancelled' | 'snoozed' | 'released';
  /** How long its handler ran. */
  runMs: number;
  result?: StoredResult;
  error?: ErrorRecord;
  failure?: Failure;
  delayMs?: number;
  /** Called once, when it has been recorded, dropped or deferred for a later try. */
  onSent?: () => void;
}

/** What the log needs of a failed attempt. It is masked only if its entry is written. */
export interface Failure {
  thrown: unknown;
  /** All that the handler was given, since a batch's error may quote any of its jobs. */
  jobs: readonly { payload: unknown }[];
}
