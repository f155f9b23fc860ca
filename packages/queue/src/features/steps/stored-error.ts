import { isNativeError } from 'node:util/types';
import { clip, decodeRichJson, encodeRichJson, PgQueueError } from '@pg-queue/common';
import { errorRecord, type ErrorRecord } from '../../model/error-record.js';
import { PermanentError } from '../../model/permanent-error.js';

export type ErrorClass = abstract new (...args: never[]) => object;

/** A thrown value, or a part of one. It has one of `value`, `list` and `members`. */
interface Frozen {
  /** Rich JSON. */
  value?: string;
  list?: Frozen[];
  members?: Record<string, Frozen>;
  /** For an error, the names of its class and of those above it. */
  classes?: string[];
  /** Its members that are not enumerable. */
  hidden?: string[];
}

/** What is shown of an error, and what a replay makes it from. Older jobs have only the first. */
type StoredError = ErrorRecord & { thrown?: Frozen };

const LIMITS = { subject: 'A part of an error', maxBytes: 16_384 };
const DEEPEST = 4;
const MOST_PARTS = 200;
/** An HTTP client's error holds its request, and with it the credentials. */
const LEFT_OUT = /^(headers|auth)$/i;

/**
 * A step has used up its own attempts. It has the last error's message, and that error as its `cause`.
 * Every replay would throw it again, so unless the handler catches it the job is dead.
 */
export class StepFailedError extends PermanentError {
  override name = 'StepFailedError';

  /** @internal */
  constructor(
    readonly step: string,
    readonly attempts: number,
    message: string,
    cause: unknown,
  ) {
    super(message, { cause });
  }
}

/** Prototypes by the names of their classes: the built-in ones, ours, Nest's, and those that were thrown here. */
const known = new Map<string, object>();

export function addErrorClasses(classes: readonly { prototype: object }[]): void {
  for (const { prototype } of classes) known.set(classesOf(prototype).join(), prototype);
}

addErrorClasses([
  ...[Error, AggregateError, EvalError, RangeError, ReferenceError, SyntaxError, TypeError],
  ...[URIError, DOMException, PgQueueError, PermanentError, StepFailedError],
]);

function classesOf(prototype: object | null): string[] {
  const above = prototype && (Object.getPrototypeOf(prototype) as object | null);
  return above ? [prototype.constructor.name, ...classesOf(above)] : [];
}

/** The JSON from which a replay makes the error again. */
export function storeError(thrown: unknown): string {
  let room = MOST_PARTS;
  const freeze = (value: unknown, depth: number): Frozen | undefined => {
    if (room-- <= 0) return undefined;
    const isError = value instanceof Error || isNativeError(value);
    try {
      if (!isError) return { value: encodeRichJson(value, LIMITS) };
    } catch {
      // Then those of its parts are kept that can be.
      if (typeof value === 'string') return freeze(clip(value, LIMITS.maxBytes / 8), depth);
    }
    if (typeof value !== 'object' || value === null || depth > DEEPEST) return undefined;
    if (Array.isArray(value)) return { list: value.flatMap((one) => freeze(one, depth + 1) ?? []) };
    const prototype = Object.getPrototypeOf(value) as object | null;
    const classes = classesOf(prototype);
    // Any other instance may be a client or a socket.
    if (!isError && depth > 0 && classes.length > 0) return undefined;
    if (prototype && !known.has(classes.join())) known.set(classes.join(), prototype);

    const inherited = isError ? ['name', 'message', 'code'].filter((key) => key in value) : [];
    const keys = [...new Set([...inherited, ...Object.getOwnPropertyNames(value)])];
    const members = keys.flatMap((key) => {
      const member = !LEFT_OUT.test(key) && freeze(Reflect.get(value, key), depth + 1);
      return member ? [[key, member] as const] : [];
    });
    const shown = Object.keys(value);
    const hidden = keys.filter((key) => !shown.includes(key));
    return { classes, hidden, members: Object.fromEntries(members) };
  };
  const record = errorRecord(thrown);
  try {
    return JSON.stringify({ ...record, thrown: freeze(thrown, 0) });
  } catch {
    // One of its getters has thrown.
    return JSON.stringify(record);
  }
}

/** The error as it was thrown. `isInexact` says that its class could not be found. */
export function restoreError(
  json: string,
  listed: readonly ErrorClass[] = [],
): { error: unknown; message: string; isInexact: boolean } {
  let isInexact = false;
  const prototypeOf = (classes: string[]): object => {
    const found =
      (listed.find(({ name }) => name === classes[0])?.prototype as object | undefined) ??
      known.get(classes.join());
    isInexact ||= !found && classes.length > 0;
    return found ?? (classes.length > 0 ? prototypeOf(classes.slice(1)) : Object.prototype);
  };
  const thaw = ({ value, list, members = {}, classes = [], hidden = [] }: Frozen): unknown => {
    if (value !== undefined) return decodeRichJson(value);
    if (list) return list.map(thaw);
    // An error is more than its prototype, and one of ours carries a brand.
    const isOurs = classes.includes(PgQueueError.name);
    const made = isOurs
      ? new PgQueueError('JOB_LOST', '')
      : classes.includes('Error')
        ? new Error()
        : {};
    Object.setPrototypeOf(made, prototypeOf(classes));
    for (const [key, member] of Object.entries(members)) {
      const traits = { enumerable: !hidden.includes(key), writable: true, configurable: true };
      Object.defineProperty(made, key, { value: thaw(member), ...traits });
    }
    return made;
  };
  const { thrown, message, ...fields } = JSON.parse(json) as StoredError;
  const error = thrown ? thaw(thrown) : Object.assign(new Error(message), fields);
  return { error, message, isInexact };
}

/** What an operator is shown of a stored error. */
export function shownError(json: string): ErrorRecord {
  const stored = JSON.parse(json) as StoredError;
  // It is text if this process cannot decode it.
  if (typeof stored === 'object') delete stored.thrown;
  return stored;
}
