import {
  list,
  oneOf,
  PgQueueError,
  record,
  type Rule,
  shape,
  text,
  unchecked,
} from '@pg-queue/common';
import { ENCODED } from '../../../model/codec.js';
import { DEFAULT_MAX_PAYLOAD_BYTES } from '../../../model/engine-options.js';
import type { ErrorRecord } from '../../../model/error-record.js';
import { JOB_STATES, type JobState } from '../../../model/job.js';
import { jobKey } from '../../../model/limits.js';
import type { QueueDatabase } from '../../../store/calls/queue-database.js';
import { type Counts, effectsOf } from '../actions/calls.js';
import {
  type BulkOptions,
  type BulkReport,
  checkChanges,
  JobActions,
} from '../actions/job-actions.js';
import { getJob, type JobPage, pageOfJobs, type Search } from '../search/calls.js';
import {
  encodeCursor,
  FILTER_RULES,
  type JobFilter,
  LIST_RULES,
  UNFINISHED,
  WAITING,
} from '../search/job-filter.js';
import { countMatches, type MatchCount } from './calls.js';

/** Which jobs an operator means. */
export interface JobSelection extends Omit<JobFilter, 'state' | 'similarError'> {
  state?: JobState | keyof typeof STATE_SETS;
  /** A unique key, in any queue and group. */
  key?: string;
  /** Its message, code and causes are like those of the last error. */
  similarError?: ErrorRecord;
  /** One of these is the job's id, or part of its payload, its meta or any of its errors. */
  anyText?: string[];
  /** Leaves out the jobs that were enqueued after this one. */
  lastId?: string;
  /** For counts and changes: leaves out the jobs that have started or ended since the count with this `asOf`. */
  asOf?: string;
}

const STATE_SETS = { waiting: WAITING, unfinished: UNFINISHED, held: UNFINISHED };

type Verb = 'retry' | 'cancel' | 'delete';

const MOST_ITEMS = 500;
const jobId = FILTER_RULES.parent;
export const jobIds = list('ids', jobId, MOST_ITEMS);
const selectionShape = shape({
  ...FILTER_RULES,
  state: oneOf([...JOB_STATES, ...Object.keys(STATE_SETS)]),
  key: jobKey,
  similarError: unchecked as Rule<ErrorRecord>,
  asOf: jobId,
  anyText: list('texts', text(8192), MOST_ITEMS),
  lastId: jobId,
});

function filterOf(selection: JobSelection): Search['filter'] {
  const { state, ...filter } = selectionShape(selection, 'selection');
  if (state === undefined) return { ...filter, states: JOB_STATES };
  const states = STATE_SETS[state as keyof typeof STATE_SETS] ?? [state];
  return { ...filter, states, ...(state === 'held' && { held: true }) };
}

const cursorOf = (cursor: unknown): object | null => LIST_RULES.cursor(cursor ?? null, 'cursor');

/** Lists, counts and changes jobs by one filter, so that a tool acts on just what it has shown. */
export class JobSelections {
  private readonly actions: JobActions;

  constructor(
    private readonly database: QueueDatabase,
    private readonly maxPayloadBytes = DEFAULT_MAX_PAYLOAD_BYTES,
  ) {
    this.actions = new JobActions(database);
  }

  async list(selection: JobSelection, cursor: unknown, limit: number): Promise<JobPage> {
    return pageOfJobs(this.database, filterOf(selection), cursorOf(cursor), limit);
  }

  /** Counts for a bounded time. Follow `cursor` until it is null, and add up. */
  async count(selection: JobSelection, cursor: unknown): Promise<MatchCount> {
    const search = { filter: filterOf(selection), cursor: cursorOf(cursor) };
    const { next, ...counted } = await this.database.call(countMatches, search);
    return { ...counted, cursor: encodeCursor(next) };
  }

  async change(verb: Verb, selection: JobSelection, options: BulkOptions): Promise<BulkReport> {
    const { states, ...filter } = filterOf(selection);
    return this.actions.many(verb, states, { ...filter, ...options });
  }

  /** Changes those of the jobs that still have these stamps, which are given by id. */
  async changeChosen(verb: Verb, given: unknown): Promise<BulkReport> {
    const stamps = record(given, 'stamps');
    jobIds(Object.keys(stamps), 'The ids of stamps');
    list('texts', text(20))(Object.values(stamps), 'stamps');
    return this.actions.chosen(verb, stamps as Record<string, string>);
  }

  /** Replaces a job's payload and retries it, or does neither. */
  async retryWith(id: string, stamp: string, payload: unknown): Promise<boolean> {
    const { job } = await this.database.call(getJob, { id: jobId(id, 'id') });
    if (JSON.stringify([job?.payload, payload]).includes(JSON.stringify(ENCODED).slice(0, -1))) {
      const message = `The payload is encoded, so only an app that has the codec can edit it. Job ${id} stays as it is.`;
      throw new PgQueueError('INVALID_STATE', message);
    }
    const checked = await checkChanges(id, { payload }, this.maxPayloadBytes);
    return this.actions.one('retry', id, { stamp, payload: checked.payload });
  }

  /** In sentences, what else would follow from cancelling or deleting these jobs, or all that match. */
  async effects(jobs: string[] | JobSelection): Promise<string[]> {
    const ids = Array.isArray(jobs) ? jobIds(jobs, 'ids') : await this.linked(jobs);
    const { neverUndone, undone, cancelled, unread } = await this.database.call(effectsOf, { ids });
    return [
      ...sentence('Steps that stay NOT undone, although their compensation is due', neverUndone),
      ...sentence('Steps that will be undone, by running their compensation', undone),
      ...sentence(
        'Other jobs that will be cancelled too, as children or later in a flow',
        cancelled,
      ),
      ...sentence('Messages that these jobs will not receive', unread),
    ];
  }

  private async linked(selection: JobSelection): Promise<string[]> {
    const ids: string[] = [];
    let part: MatchCount | undefined;
    while (part?.cursor !== null) {
      part = await this.count(selection, part?.cursor);
      selection = { lastId: part.lastId, ...selection };
      ids.push(...part.linked);
    }
    return ids;
  }
}

const MOST_NAMED = 5;

function sentence(subject: string, counts: Counts): string[] {
  const total = counts.reduce((sum, [, count]) => sum + count, 0);
  const named = counts
    .slice(0, MOST_NAMED)
    .map(([name, count]) => `${name}: ${count.toLocaleString('en')}`);
  if (counts.length > MOST_NAMED) named.push('and others');
  return total > 0 ? [`${subject}: ${total.toLocaleString('en')} (${named.join(', ')}).`] : [];
}
