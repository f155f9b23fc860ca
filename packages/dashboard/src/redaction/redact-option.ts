import { invalidOption, type Rule } from '@pg-queue/common';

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
