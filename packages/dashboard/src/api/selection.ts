import { oneOf, type Parsed, PgQueueError, text, unchecked } from '@pg-queue/common';
import type { JobSelection, QueueAdmin } from '@pg-queue/queue';
import type { Redactor } from '../redaction/redactor.js';

/**
 * Which jobs the page means. `JobSelections` checks the values. The page cannot send error text to
 * match, which may be redacted: `errorOf` points to a stored error as `<job id>@<its time>`.
 */
export const SELECTION_RULES = {
  queue: unchecked,
  state: unchecked,
  group: unchecked,
  tag: unchecked,
  parent: unchecked,
  lastId: unchecked,
  text: text(1000),
  errorOf: text(50),
  match: oneOf(['exact']),
};

export function refusal(message: string): PgQueueError {
  return new PgQueueError('INVALID_OPTION', message);
}

/** What was typed, and how it is stored if it was copied from the page: `#42`, or JSON with spaces. */
function spellingsOf(typed: string): string[] {
  const trimmed = typed.trim() || typed;
  const compact = trimmed.replace(/(?<=":)\s+|(?<=[,{[])\s+(?=["{[\d])|\s+(?=[}\]])/g, '');
  return [...new Set([trimmed, compact, trimmed.replace(/^#(?=\d+$)/, '')])];
}

/** Turns the page's selection into one for `JobSelections`. */
export async function filterFor(
  admin: QueueAdmin,
  redactor: Redactor,
  { errorOf, match, text, ...rest }: Parsed<typeof SELECTION_RULES>,
): Promise<JobSelection> {
  if (rest.tag !== undefined && redactor.isActive) {
    throw refusal('With redaction on, tags are hidden and cannot be searched.');
  }
  const filter = { ...rest, ...(text && { anyText: spellingsOf(text) }) } as JobSelection;
  if (errorOf === undefined) return filter;
  const [id = '', at] = errorOf.split('@');
  const error = (await admin.getJob(id))?.errors.findLast((one) => +one.at === Number(at));
  if (error) return { ...filter, [match ? 'exactError' : 'similarError']: error.message };
  throw new PgQueueError(
    'JOB_NOT_FOUND',
    'The job that stood for this error is gone. Choose the error again under Dead jobs.',
  );
}

/** The same for a count or an action, where the database does the matching. */
export async function filterToActOn(
  admin: QueueAdmin,
  redactor: Redactor,
  selection: Parsed<typeof SELECTION_RULES>,
): Promise<JobSelection> {
  if (selection.text && redactor.isActive) {
    // The database would match hidden values too, and the count would give them away.
    throw refusal('With redaction on, a text search cannot select jobs to act on.');
  }
  return filterFor(admin, redactor, selection);
}
