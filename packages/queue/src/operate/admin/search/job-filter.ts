import {
  integer,
  invalidOption,
  oneOf,
  parseOptions,
  type Rule,
  shape,
  text,
} from '@pg-queue/common';
import { MAX_TAG_BYTES } from '../../../model/enqueue-options.js';
import { JOB_STATES, type JobState } from '../../../model/job.js';
import { jobKey } from '../../../model/limits.js';
import { kindCheck, queueName, type QueueRef } from '../../../model/queue-definition.js';

/** Which jobs to list or act on. A job must match all that is set. */
export interface JobFilter {
  queue?: QueueRef;
  state?: JobState;
  kind?: string;
  group?: string;
  /** One of the job's tags, exactly. It is found by an index, among any number of jobs. */
  tag?: string;
  /** The id of the job whose children they are. They are listed in the order in which it made them. */
  parent?: string;
  /** The job's id, or part of its payload's JSON, its meta or its last error, in any case. */
  text?: string;
  /** Part of the last error's message, code or causes, in any case. */
  error?: string;
  /** The whole of the last error's message. */
  exactError?: string;
  /** The same, but ids, numbers and email addresses may differ. Ports and error codes may not. */
  similarError?: string;
}

/** The argument of `listJobs`. */
export interface ListOptions extends JobFilter {
  /** From 1 to 1000. Default 50. */
  limit?: number;
  /** The `cursor` of the page before, given with the same filter. */
  cursor?: string | null;
}

export const WAITING = ['blocked', 'scheduled', 'ready'] as const;
export const UNFINISHED = [...WAITING, 'running'] as const;

const searchText = text(8192);

const digits: Rule<string> = (value, name) => {
  if (typeof value === 'string' && /^\d{1,19}$/.test(value) && BigInt(value) < 2n ** 63n)
    return value;
  throw invalidOption(name, 'digits', value);
};

export const MATCH_RULES = {
  parent: digits,
  kind: kindCheck.rule,
  group: jobKey,
  tag: text(MAX_TAG_BYTES),
  text: searchText,
  error: searchText,
  exactError: searchText,
  similarError: searchText,
};

export const FILTER_RULES = {
  ...MATCH_RULES,
  queue: queueName,
  state: oneOf(JOB_STATES),
};

/** One tenant's missing id must not select every tenant's jobs. */
export function refuseUndefinedFilters(
  filter: JobFilter | undefined,
  call: string,
  keys: readonly string[] = Object.keys(FILTER_RULES),
): void {
  for (const [key, value] of Object.entries(filter ?? {})) {
    if (keys.includes(key) && value === undefined) {
      throw invalidOption(`${call}.${key}`, 'text, or be left out to match all jobs', value);
    }
  }
}

export const parseFilters: typeof parseOptions = (options, rules, call) => {
  const parsed = parseOptions(options, rules, call);
  refuseUndefinedFilters(options as JobFilter, call);
  return parsed;
};

/** A cursor as find-jobs.sql makes it. */
const cursorShape = shape(
  {
    queue: FILTER_RULES.queue,
    part: integer(0, 11),
    after: shape(
      {
        id: digits,
        at: digits,
        priority: integer(-32768, 32767),
        group: (value, name) => (value === '' ? value : jobKey(value, name)),
      },
      ['id'],
    ),
  },
  ['queue', 'part'],
);

/** Cursors come back through links, so they are checked like any input. */
const cursor: Rule<object | null> = (value, name) => {
  if (value === null) return null;
  try {
    const json = Buffer.from(searchText(value, name), 'base64url').toString();
    return cursorShape(JSON.parse(json), name);
  } catch {
    throw invalidOption(name, 'the cursor of an earlier page', value);
  }
};

export const LIST_RULES = { ...FILTER_RULES, limit: integer(1, 1000), cursor };

export function encodeCursor(next: object | null): string | null {
  return next && Buffer.from(JSON.stringify(next)).toString('base64url');
}
