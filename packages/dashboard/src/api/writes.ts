import { PgQueueError, shape } from '@pg-queue/common';
import type { BulkOptions, JobFilter, LimitOverrides, QueueAdmin } from '@pg-queue/queue';
import type { Redactor } from '../redaction/redactor.js';
import type { Input } from './reads.js';
import { filterFor, SELECTION_RULES } from './selection.js';

/** What the page can do. */
export type WriteName =
  | `${'retry' | 'cancel' | 'delete'}${'' | 'Many'}`
  | 'pause'
  | 'resume'
  | 'setLimits'
  | 'resetLimits';

/** Resolves to whether a job changed, or to how many did. */
type Write = (input: Input, bulk: BulkOptions) => Promise<boolean | number | void>;

type Selection = JobFilter & Required<Pick<JobFilter, 'queue' | 'state'>> & BulkOptions;

const selectionShape = shape(SELECTION_RULES, ['queue', 'state']);

export function createWrites(admin: QueueAdmin, redactor: Redactor): Record<WriteName, Write> {
  const many =
    (act: (selection: Selection) => Promise<number>): Write =>
    async (input, bulk) => {
      const selection = selectionShape(input, 'selection');
      if (selection.text && redactor.isActive) {
        // The database would match hidden values too, and the count would give them away.
        throw refusal('With redaction on, a text search cannot select jobs to act on.');
      }
      return act({ ...(await filterFor(admin, selection)), ...bulk } as Selection);
    };

  return {
    retry: ({ id }) => admin.retry(id as string),
    cancel: ({ id }) => admin.cancel(id as string),
    delete: ({ id }) => admin.delete(id as string),
    retryMany: many(({ queue, state, ...options }) => {
      if (state !== 'dead') throw refusal('Only dead jobs can be retried all at once.');
      return admin.redrive(queue, options);
    }),
    cancelMany: many((selection) => admin.cancelMany(selection)),
    deleteMany: many((selection) => admin.deleteMany(selection)),
    pause: ({ queue, ...options }) => admin.pause(queue as string, options),
    resume: ({ queue, ...options }) => admin.resume(queue as string, options),
    setLimits: ({ queue, limits, ...options }) =>
      admin.setLimits(queue as string, limits as LimitOverrides, options),
    resetLimits: ({ queue, ...options }) => admin.resetLimits(queue as string, options),
  };
}

function refusal(message: string): PgQueueError {
  return new PgQueueError('INVALID_OPTION', message);
}
