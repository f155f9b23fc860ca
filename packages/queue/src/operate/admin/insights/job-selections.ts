import { invalidOption, oneOf, type Rule, shape, text } from '@pg-queue/common';
import { JOB_STATES, type JobState } from '../../../model/job.js';
import type { QueueDatabase } from '../../../store/calls/queue-database.js';
import { type BulkOptions, type BulkReport, JobActions } from '../actions/job-actions.js';
import { listJobs, type Search } from '../search/calls.js';
import {
  encodeCursor,
  FILTER_RULES,
  type JobFilter,
  type JobPage,
  LIST_RULES,
} from '../search/job-filter.js';
import { jobWithDates } from '../search/job-record.js';
import { countMatches } from './calls.js';
import type { MatchCount } from './insights.js';

/** Which jobs an operator means. */
export interface JobSelection extends Omit<JobFilter, 'state' | 'text'> {
  /** `waiting` stands for blocked, scheduled and ready. */
  state?: JobState | 'waiting';
  /** One of these is the job's id, or part of its payload, its meta or any of its errors. */
  anyText?: string[];
  /** Leaves out the jobs that were enqueued after this one. */
  lastId?: string;
}

type Verb = 'retry' | 'cancel' | 'delete';

const jobId = FILTER_RULES.parent;
const selectionShape = shape(
  {
    ...FILTER_RULES,
    state: oneOf([...JOB_STATES, 'waiting'] as const),
    anyText: list(text(8192)),
    lastId: jobId,
  },
  [],
);

function filterOf(selection: JobSelection): Search['filter'] {
  const { state, ...filter } = selectionShape(selection, 'selection');
  if (state === undefined) return { ...filter, states: JOB_STATES };
  const states: readonly JobState[] =
    state === 'waiting' ? ['blocked', 'scheduled', 'ready'] : [state];
  return { ...filter, states };
}

const cursorOf = (cursor: unknown): object | null => LIST_RULES.cursor(cursor ?? null, 'cursor');

/** Lists, counts and changes jobs by one filter, so that a tool acts on just what it has shown. */
export class JobSelections {
  private readonly actions: JobActions;

  constructor(private readonly database: QueueDatabase) {
    this.actions = new JobActions(database);
  }

  async list(selection: JobSelection, cursor: unknown, limit: number): Promise<JobPage> {
    const search = { filter: filterOf(selection), cursor: cursorOf(cursor), limit };
    const { jobs, next } = await this.database.call(listJobs, search);
    return { jobs: jobs.map(jobWithDates), cursor: encodeCursor(next) };
  }

  /** Counts for a bounded time. Follow `cursor` until it is null, and add up. */
  async count(selection: JobSelection, cursor: unknown): Promise<MatchCount> {
    const search = { filter: filterOf(selection), cursor: cursorOf(cursor) };
    const { next, ...counted } = await this.database.call(countMatches, search);
    return { ...counted, cursor: encodeCursor(next) };
  }

  async change(verb: Verb, selection: JobSelection, options: BulkOptions): Promise<BulkReport> {
    const { states, ...filter } = filterOf(selection);
    return this.actions.report(verb, states, { ...filter, ...options });
  }

  /** Changes those of the jobs that are still in one of `states`. */
  async changeChosen(verb: Verb, ids: unknown, states: unknown): Promise<BulkReport> {
    return this.actions.chosen(
      verb,
      list(jobId)(ids, 'ids'),
      list(FILTER_RULES.state)(states, 'states'),
    );
  }
}

const MOST_ITEMS = 500;

/** A short list whose every item passes `rule`. */
export function list<Item>(rule: Rule<Item>): Rule<Item[]> {
  return (value, name) => {
    if (Array.isArray(value) && value.length <= MOST_ITEMS)
      return value.map((item) => rule(item, name));
    throw invalidOption(name, `a list of at most ${MOST_ITEMS}`, value);
  };
}
