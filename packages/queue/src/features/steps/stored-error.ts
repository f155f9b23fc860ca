import { isNativeError, isSet } from 'node:util/types';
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
  /** Which of the listed classes with those same names it has, if not the first. */
  twin?: number;
  /** Its members that are not enumerable. */
  hidden?: string[];
}

/** What is shown of an error, and what a replay makes it from. Older jobs have only the first. */
type StoredError = ErrorRecord & { thrown?: Frozen };

const LIMITS = { subject: 'A part of an error', maxBytes: 16_384 };
const DEEPEST = 4;
const MOST_PARTS = 300;
/** So that one long list leaves room for what follows it. */
const MOST_MEMBERS = 50;
/** An HTTP client's error holds its request, and with it the credentials. */
const MAY_HOLD_CREDENTIALS = /"(headers|auth)":/i;
const HARMLESS_HEADER = /retry|rate-?limit|request-?id|content-type/i;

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

const prototypesLike = (classes: string[], listed: readonly ErrorClass[]): object[] =>
  listed
    .map(({ prototype }) => prototype as object)
    .filter((one) => classesOf(one).join() === classes.join());

/** The replayed errors whose prototype was not at hand, while the runs that got them last. */
const classless = new Map<unknown, { classes: string[]; run: object }>();
let ownTest: PropertyDescriptor | undefined;

/**
 * Nothing finds a class by its name. But a subclass of `Error` inherits its `Symbol.hasInstance`, and so shows
 * itself when a `catch` tests for it. So we define that for as long as an error lacks its class. Other values
 * are tested as ever.
 */
function restoreClassWhenTested(error: object, classes: string[], run: object): void {
  if (classless.set(error, { classes, run }).size > 1) return;
  const usual = Error[Symbol.hasInstance];
  function hasInstance(this: { prototype: object }, value: object): boolean {
    const stored = classless.get(value)?.classes;
    const tested = stored ? classesOf(this.prototype) : [];
    const isIts = stored?.slice(-tested.length).join() === tested.join();
    if (isIts && tested.length > classesOf(Object.getPrototypeOf(value) as object).length)
      Reflect.setPrototypeOf(value, this.prototype);
    if (isIts && tested.length === stored.length) forget(value);
    return usual.call(this, value);
  }
  ownTest = Object.getOwnPropertyDescriptor(Error, Symbol.hasInstance);
  Reflect.defineProperty(Error, Symbol.hasInstance, { value: hasInstance, configurable: true });
}

function forget(error: unknown): void {
  classless.delete(error);
  if (classless.size > 0) return;
  if (ownTest) Reflect.defineProperty(Error, Symbol.hasInstance, ownTest);
  else Reflect.deleteProperty(Error, Symbol.hasInstance);
}

export function forgetErrorsOf(run: object): void {
  for (const [error, one] of classless) if (one.run === run) forget(error);
}

/** The name of an error's class, if a replay in another process could not give it back. */
export function unlistedClassOf(
  thrown: unknown,
  listed: readonly ErrorClass[] = [],
): string | undefined {
  if (!(thrown instanceof Error)) return undefined;
  const { constructor: type } = Object.getPrototypeOf(thrown) as object;
  const isFound =
    type === Error || type === DOMException || Object.prototype.isPrototypeOf.call(Error, type);
  return isFound || listed.some(({ name }) => name === type.name) ? undefined : type.name;
}

const isObject = (value: unknown): value is object => typeof value === 'object' && value !== null;

/** What a `catch` can read: an object's own members and its getters. Objects come last, as they may not fit. */
function membersOf(value: object, inherited: string[]): [string, unknown][] {
  const keys = new Set([...inherited, ...Object.getOwnPropertyNames(value)]);
  for (let above = value; (above = Object.getPrototypeOf(above) as object);) {
    for (const [key, traits] of Object.entries(Object.getOwnPropertyDescriptors(above)))
      if ('get' in traits && key !== '__proto__') keys.add(key);
  }
  const members = [...keys].flatMap((key): [string, unknown][] => {
    try {
      return [[key, Reflect.get(value, key)]];
    } catch {
      return [];
    }
  });
  return members.sort(([, a], [, b]) => Number(isObject(a)) - Number(isObject(b)));
}

/** The JSON from which a replay makes the error again. */
export function storeError(thrown: unknown, listed: readonly ErrorClass[] = []): string {
  let room = MOST_PARTS;
  const freeze = (value: unknown, depth: number, name = ''): Frozen | undefined => {
    if (room-- <= 0 || /^auth$/i.test(name)) return undefined;
    const isHeaders = /^headers$/i.test(name);
    const prototype = isObject(value) ? (Object.getPrototypeOf(value) as object | null) : null;
    const classes = Array.isArray(value) ? [] : classesOf(prototype);
    const keepsClass =
      value instanceof Error || isNativeError(value) || (depth === 0 && classes.length > 0);
    try {
      const json = keepsClass || isHeaders ? undefined : encodeRichJson(value, LIMITS);
      if (json && !MAY_HOLD_CREDENTIALS.test(json)) return { value: json };
    } catch {
      // Then those of its parts are kept that can be.
      if (typeof value === 'string') return freeze(clip(value, LIMITS.maxBytes / 8), depth);
    }
    if (!isObject(value) || depth > DEEPEST || ArrayBuffer.isView(value)) return undefined;
    if (Array.isArray(value)) {
      const list = isHeaders ? [] : value.slice(0, MOST_MEMBERS);
      return { list: list.flatMap((one) => freeze(one, depth + 1) ?? []) };
    }
    if (keepsClass && prototype && !known.has(classes.join())) known.set(classes.join(), prototype);

    const isKept = ([key, member]: [string, unknown]): boolean => {
      if (isHeaders) return HARMLESS_HEADER.test(key);
      // Any other instance may be a client or a socket. Of a response, this keeps the status.
      // Zod's `instanceof` reads a set of names that is kept in one.
      return (
        keepsClass || classes.length === 0 || isSet(member) || /number|boolean/.test(typeof member)
      );
    };
    const inherited = keepsClass ? ['name', 'message', 'code'].filter((key) => key in value) : [];
    const members = membersOf(value, inherited)
      .filter(isKept)
      .slice(0, MOST_MEMBERS)
      .flatMap(([key, member]) => {
        const frozen = freeze(member, depth + 1, key);
        return frozen ? [[key, frozen] as const] : [];
      });
    const shown = Object.keys(value);
    const hidden = members.map(([key]) => key).filter((key) => !shown.includes(key));
    const twin =
      Math.max(0, prototypesLike(classes, listed).indexOf(prototype as object)) || undefined;
    return {
      classes: keepsClass ? classes : [],
      twin,
      hidden,
      members: Object.fromEntries(members),
    };
  };
  const record = errorRecord(thrown);
  try {
    return JSON.stringify({ ...record, thrown: freeze(thrown, 0) });
  } catch {
    // It is a proxy that refuses to be read.
    return JSON.stringify(record);
  }
}

/** The error as it was thrown, for a run that ends with `forgetErrorsOf`. `isInexact` says that its class could not be found. */
export function restoreError(
  json: string,
  run: object,
  listed: readonly ErrorClass[] = [],
): { error: unknown; message: string; isInexact: boolean } {
  let isInexact = false;
  const prototypeOf = (classes: string[], twin = 0): object => {
    const found =
      prototypesLike(classes, listed)[twin] ??
      known.get(classes.join()) ??
      (listed.find(({ name }) => name === classes[0])?.prototype as object | undefined);
    isInexact ||= !found && classes.length > 0;
    return found ?? (classes.length > 0 ? prototypeOf(classes.slice(1)) : Object.prototype);
  };
  const thaw = ({
    value,
    list,
    members = {},
    classes = [],
    twin,
    hidden = [],
  }: Frozen): unknown => {
    if (value !== undefined) return decodeRichJson(value);
    if (list) return list.map(thaw);
    // An error is more than its prototype, and one of ours carries a brand.
    const isOurs = classes.includes(PgQueueError.name);
    const made = isOurs
      ? new PgQueueError('JOB_LOST', '')
      : classes.includes('Error')
        ? new Error()
        : {};
    const prototype = prototypeOf(classes, twin);
    Object.setPrototypeOf(made, prototype);
    if (classesOf(prototype).length < classes.length) restoreClassWhenTested(made, classes, run);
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
