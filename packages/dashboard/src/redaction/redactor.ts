import { invalidOption, type Rule } from '@pg-queue/common';
import type { JobDetails, JobError, JobRecord } from '@pg-queue/queue';
import { HIDDEN, HiddenKeys } from './hidden-keys.js';

/** The parts of a job that hold the app's own data. A schedule has only a `payload`. */
export type RedactedPart = 'payload' | 'result' | 'progress' | 'step' | 'meta' | 'error';

/** What a `redact` function is looking at. */
export interface RedactContext {
  /** For `step` the value is the step's result, and for `error` `{ name, message, code, cause, stack }`. */
  part: RedactedPart;
  queue: string;
}

/**
 * What the dashboard hides. `true` hides every part. A list hides those keys, in any case and at
 * any depth, and their values where an error quotes them. A function gets each part and returns
 * what to show; if it throws or returns nothing, the part is hidden.
 */
export type Redact =
  | boolean
  | readonly string[]
  // eslint-disable-next-line @typescript-eslint/no-explicit-any -- the app knows its own payloads
  | ((value: any, context: RedactContext) => unknown);

/**
 * The names in one entry of a list. Loggers take paths such as `user.password` or `cards[*].pin`,
 * and a setting may hold `password, token`. Read only as one key, these would hide nothing.
 */
export function namesIn(entry: string): string[] {
  return entry.split(/[\s,;]+/).flatMap(
    (path) =>
      path
        .replace(/\[\d+]/g, '')
        .match(/[^.[\]"'*]+/g)
        ?.at(-1) ?? [],
  );
}

/** Checks the `redact` option. */
export const redactRule: Rule<Redact> = (value, name) => {
  const isKeys = Array.isArray(value) && value.every((key) => typeof key === 'string');
  const nameless = isKeys ? value.find((key) => namesIn(key).length === 0) : undefined;
  if (nameless !== undefined) throw invalidOption(`Each key of ${name}`, 'a name', nameless);
  if (isKeys || typeof value === 'boolean' || typeof value === 'function') return value as Redact;
  throw invalidOption(name, 'true, a list of keys or a function', value);
};

/** Gives what may be shown of each part of one job. */
type Filter = (value: unknown, part: RedactedPart) => unknown;

const BEFORE_REPLACEMENT = `${HIDDEN} (it may quote a payload that was replaced)`;

/** Applies the `redact` option. Whatever goes wrong hides more, never less. */
export class Redactor {
  readonly isActive: boolean;
  private readonly keys?: ReadonlySet<string>;

  constructor(private readonly redact: Redact = false) {
    this.isActive = redact !== false;
    if (typeof redact === 'object') this.keys = new Set(redact.flatMap(keysMeantBy));
  }

  get hidesKeys(): boolean {
    return this.keys !== undefined;
  }

  payload(payload: unknown, queue: string): unknown {
    return this.isActive ? this.filterFor(queue)(payload, 'payload') : payload;
  }

  /** `stepResults` are for a job that comes without its steps. */
  job<Job extends JobRecord & Partial<JobDetails>>(job: Job, stepResults: unknown[] = []): Job {
    if (!this.isActive) return job;
    const show = this.filterFor(job.queue);
    for (const result of stepResults) show(result, 'step');
    const showError = (error: object, at?: Date): ReturnType<typeof errorFrom> =>
      errorFrom(this.mayQuoteOldPayload(job, at) ? BEFORE_REPLACEMENT : show(error, 'error'));
    return {
      ...job,
      // These are not among the parts that a filter sees, and either may be an email address.
      key: null,
      tags: [],
      payload: this.deadJobIn(job, show(job.payload, 'payload')),
      result: show(job.result, 'result'),
      progress: show(job.progress, 'progress'),
      meta: Object.keys(job.meta).length > 0 ? show(job.meta, 'meta') : {},
      steps: job.steps?.map((step) => ({ ...step, result: show(step.result, 'step') })),
      unreadMessages: job.unreadMessages?.map((one) => ({
        ...one,
        payload: show(one.payload, 'step'),
        // The schema's reason may quote the payload.
        misfit: one.misfit && 'It does not fit its schema.',
      })),
      // Last, when all the hidden values that an error might quote are known.
      errors: job.errors.map(({ attempt, at, ...error }) => ({
        ...showError(error, at),
        attempt,
        at,
      })),
      log: job.log?.map((line) => ({
        ...line,
        message: showError({ name: 'Log', message: line.message }, line.at).message,
      })),
      stepFailures: job.stepFailures?.map((one) => ({
        ...one,
        error: showError(one.error, one.at),
      })),
      history: job.history?.map((one) => ({
        ...one,
        error: one.error && showError(one.error, one.at),
      })),
      compensation: job.compensation?.error
        ? { ...job.compensation, error: showError(job.compensation.error) }
        : job.compensation,
    };
  }

  /** A list of keys masks the values that the job holds, and a replaced payload's are gone. */
  private mayQuoteOldPayload({ payloadReplacedAt }: JobRecord, writtenAt?: Date): boolean {
    if (!this.keys || !payloadReplacedAt) return false;
    // The times in the copy of a dead job are numbers or text.
    return !writtenAt || new Date(writtenAt) <= new Date(payloadReplacedAt);
  }

  /** The payload of an `@OnJobDead` job is a copy of another job, so the rules of that one's queue apply. */
  private deadJobIn({ queue, payload }: JobRecord, otherwise: unknown): unknown {
    if (!queue.startsWith('dead:') || this.redact === true) return otherwise;
    const { job, ...details } = (payload ?? {}) as { job?: JobRecord };
    if (!job) return otherwise;
    try {
      return this.job({ ...job, ...details });
    } catch {
      return HIDDEN;
    }
  }

  private filterFor(queue: string): Filter {
    const { redact } = this;
    const keys = this.keys && new HiddenKeys(this.keys);
    let hasFailed = false;
    return (value, part) => {
      if (value === null) return null;
      try {
        if (typeof redact === 'function') return settled(redact(value, { part, queue })) ?? HIDDEN;
        if (!keys) return HIDDEN;
        if (part !== 'error') return keys.inValue(value);
        if (hasFailed) return HIDDEN;
        const texts = Object.entries(value as Record<string, string>);
        return Object.fromEntries(texts.map(([key, text]) => [key, keys.inText(text)]));
      } catch {
        hasFailed = true;
        return HIDDEN;
      }
    };
  }
}

function keysMeantBy(entry: string): string[] {
  return [entry, ...namesIn(entry)].map((key) => key.toLowerCase());
}

/** An async function's answer comes too late, and its rejection must not end the process. */
function settled(shown: unknown): unknown {
  if (!(shown instanceof Promise)) return shown;
  shown.catch(() => undefined);
  return undefined;
}

/** A filter may return anything, but the page needs an error. Text stands for its message. */
function errorFrom(shown: unknown): Omit<JobError, 'attempt' | 'at'> {
  const fields = (typeof shown === 'string' ? { message: shown } : shown) as JobError;
  const text = (value: unknown): string | undefined =>
    typeof value === 'string' ? value : undefined;
  return {
    name: text(fields.name) ?? 'Error',
    message: text(fields.message) ?? HIDDEN,
    code: text(fields.code),
    cause: text(fields.cause),
    stack: text(fields.stack),
  };
}
