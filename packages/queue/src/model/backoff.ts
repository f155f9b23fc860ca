import {
  describeFailure,
  type Duration,
  duration,
  isThenable,
  type Logger,
  type Rule,
} from '@pg-queue/common';
import { choiceCheck, durationCheck, objectOf, storedAs } from './option-checks.js';

/**
 * The wait before a retry: by a formula, or by a function of the attempt that failed and its error.
 * `max` defaults to an hour, or to `delay` if that is longer. Only `exponential` is jittered.
 */
export type Backoff = BackoffFormula | BackoffFunction;

/** A backoff that can be stored with a job. */
export interface BackoffFormula<Time = Duration> {
  type: 'exponential' | 'linear' | 'fixed';
  delay: Time;
  max?: Time;
}

export type BackoffFunction = (attempt: number, error: unknown) => Duration;

const HOUR_MS = 3_600_000;
export const DEFAULT_BACKOFF = { delayMs: 1000, maxMs: HOUR_MS };
/** The share by which an exponential wait may be longer than its formula gives. */
export const JITTER = 0.25;
const anyDuration = duration();
export const backoffFormula = objectOf<BackoffFormula<number>>(
  {
    type: storedAs('type', choiceCheck(['exponential', 'linear', 'fixed'])),
    delay: storedAs('delay', durationCheck()),
    max: storedAs('max', durationCheck()),
  },
  ['type', 'delay'],
);

function exponential(delay: number, max: number, attempt: number): number {
  const base = delay * 2 ** Math.min(attempt - 1, 60);
  // Jitter spreads jobs that failed together: upwards, and at the cap downwards.
  const jittered = base * (1 + Math.random() * JITTER);
  return jittered <= max ? jittered : Math.min(base, max / (1 + Math.random() * JITTER));
}

export const defaultBackoff = (attempt: number): number =>
  exponential(DEFAULT_BACKOFF.delayMs, DEFAULT_BACKOFF.maxMs, attempt);

export function backoffBy({
  type,
  delay,
  max = Math.max(HOUR_MS, delay),
}: BackoffFormula<number>): BackoffFunction {
  if (type === 'exponential') return (attempt) => exponential(delay, max, attempt);
  return (attempt) => Math.min(max, type === 'linear' ? delay * attempt : delay);
}

export const backoff: Rule<BackoffFunction> = (value, name) =>
  typeof value === 'function'
    ? (value as BackoffFunction)
    : backoffBy(backoffFormula.rule(value, name) as unknown as BackoffFormula<number>);

/** Whole milliseconds. A function that throws or gives nonsense falls back on the default. */
export function retryDelay(
  { queue, backoff: waitAfter }: { queue: string; backoff: BackoffFunction },
  attempt: number,
  thrown: unknown,
  logger: Logger,
  jobs: readonly { payload: unknown }[] = [],
): number {
  try {
    const wait: unknown = waitAfter(attempt, thrown);
    // An async function's answer comes too late, and its rejection must not end the process.
    if (isThenable(wait)) wait.then(undefined, () => undefined);
    return anyDuration(wait, 'The backoff');
  } catch (error) {
    const what = `The default backoff applies, since the backoff function of "${queue}" failed`;
    const payload = jobs.map((job) => job.payload);
    logger.warn(describeFailure(what, error, { payload, fields: { queue } }));
    return Math.ceil(defaultBackoff(attempt));
  }
}
