import { LRUCache } from 'lru-cache/raw';
import { oneOf, type Parsed, PgQueueError, text, unchecked } from '@pg-queue/common';
import type { ErrorRecord, JobSelection, QueueAdmin } from '@pg-queue/queue';
import type { Redactor } from '../redaction/redactor.js';

/**
 * Which jobs the page means. `JobSelections` checks the values. The page cannot send error text to
 * match, which may be redacted: `errorOf` points to a stored error as `<job id>@<its time>`.
 */
export const SELECTION_RULES = {
  queue: unchecked,
  state: unchecked,
  kind: unchecked,
  group: unchecked,
  tag: unchecked,
  key: unchecked,
  parent: unchecked,
  lastId: unchecked,
  asOf: unchecked,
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

type Selection = Parsed<typeof SELECTION_RULES>;

/** Turns the page's selections into those for `JobSelections`. */
export class Filters {
  /** A list of one error's jobs must outlast the job by which it was chosen. */
  private readonly errors = new LRUCache<string, ErrorRecord>({ max: 200, ttl: 3_600_000 });

  constructor(
    private readonly admin: QueueAdmin,
    private readonly redactor: Redactor,
  ) {}

  async toList({ errorOf, match, text, ...rest }: Selection): Promise<JobSelection> {
    if ((rest.tag ?? rest.key) !== undefined && this.redactor.isActive) {
      throw refusal('With redaction on, tags and keys are hidden and cannot be searched.');
    }
    const filter = { ...rest, ...(text && { anyText: spellingsOf(text) }) } as JobSelection;
    if (errorOf === undefined) return filter;
    const error = this.errors.get(errorOf) ?? (await this.errorAt(errorOf));
    this.errors.set(errorOf, error);
    return { ...filter, similarError: error, ...(match && { exactError: error.message }) };
  }

  /** For a count or an action, where the database does the matching. */
  async toActOn(selection: Selection): Promise<JobSelection> {
    if (selection.text && this.redactor.isActive) {
      // The database would match hidden values too, and the count would give them away.
      throw refusal('With redaction on, a text search cannot select jobs to act on.');
    }
    return this.toList(selection);
  }

  private async errorAt(errorOf: string): Promise<ErrorRecord> {
    const [id = '', at] = errorOf.split('@');
    const error = (await this.admin.getJob(id))?.errors.findLast((one) => +one.at === Number(at));
    if (error) return { ...error, stack: undefined };
    throw new PgQueueError(
      'JOB_NOT_FOUND',
      'The job that stood for this error is gone. Choose the error again under Dead jobs.',
    );
  }
}
