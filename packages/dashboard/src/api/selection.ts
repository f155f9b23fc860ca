import { type Parsed, PgQueueError, text, unchecked } from '@pg-queue/common';
import type { JobFilter, QueueAdmin } from '@pg-queue/queue';

/**
 * Which jobs the page means. `QueueAdmin` checks the values. The page cannot send error text to
 * match, which may be redacted: `errorOf` points to a stored error as `<job id>@<its time>`.
 */
export const SELECTION_RULES = {
  queue: unchecked,
  state: unchecked,
  group: unchecked,
  text: text(1000),
  errorOf: text(50),
};

/** Turns the page's selection into a filter for `QueueAdmin`. */
export async function filterFor(
  admin: QueueAdmin,
  { errorOf, ...filter }: Parsed<typeof SELECTION_RULES>,
): Promise<JobFilter> {
  if (errorOf === undefined) return filter as JobFilter;
  const [id = '', at] = errorOf.split('@');
  const error = (await admin.getJob(id))?.errors.findLast((one) => +one.at === Number(at));
  if (error) return { ...(filter as JobFilter), similarError: error.message };
  throw new PgQueueError(
    'JOB_NOT_FOUND',
    'The job that stood for this error is gone. Choose the error again under Dead jobs.',
  );
}
