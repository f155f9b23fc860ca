import { fitsIn } from './database/storable.js';
import { PgQueueError } from './error.js';

/** Far above real documents, and far below the depth at which Postgres runs out of stack. */
export const MAX_JSON_DEPTH = 1000;

export interface JsonLimits {
  /** Names the value in errors, such as `The payload for "email"`. */
  subject: string;
  maxBytes: number;
}

/** Gives the JSON that stands for an object, a BigInt or `undefined`, or else the same value. */
export type Replacer = (value: unknown) => unknown;

/** Finds what `JSON.stringify` would refuse or silently change. */
class JsonCheck {
  private readonly ancestors: object[] = [];
  private readonly path: (string | number)[] = [];
  private minBytes = 0;

  constructor(
    private readonly limits: JsonLimits,
    private readonly replace?: Replacer,
  ) {}

  check(root: unknown): void {
    try {
      this.visit(this.resolve(root, ''));
    } catch (error) {
      if (error instanceof PgQueueError) throw error;
      this.refuse('an object whose toJSON or getter throws', { cause: error });
    }
  }

  /** What `JSON.stringify` writes in place of `value`. */
  private resolve(value: unknown, key: string | number): unknown {
    if (typeof value === 'string' || typeof value === 'number') return value;
    if (this.replace) value = this.replace(value);
    if (typeof value !== 'object' || value === null) return value;
    const { toJSON } = value as { toJSON?: unknown };
    if (typeof toJSON !== 'function') return value;
    const replacement: unknown = toJSON.call(value, String(key));
    if (replacement === null && kindOf(value) === 'Date') this.refuse('an invalid Date');
    return replacement;
  }

  private visit(value: unknown): void {
    // Counting stops a small object graph that expands to gigabytes before it is expanded.
    this.minBytes += typeof value === 'string' ? value.length + 1 : 1;
    if (this.minBytes > this.limits.maxBytes) this.refuseExcess(tooLarge(this.limits));
    switch (typeof value) {
      case 'string':
      case 'boolean':
        return;
      case 'number':
        if (!Number.isFinite(value)) this.refuse(String(value));
        return;
      case 'object':
        if (value !== null) this.visitObject(value);
        return;
      case 'undefined':
        return this.refuse('undefined (use null)');
      default:
        this.refuse(typeof value === 'bigint' ? 'a BigInt' : `a ${typeof value}`);
    }
  }

  private visitObject(value: object): void {
    if (this.ancestors.push(value) > MAX_JSON_DEPTH) {
      const message = `${this.limits.subject} is nested deeper than ${MAX_JSON_DEPTH} levels.`;
      this.refuseExcess(new PgQueueError('INVALID_PAYLOAD', message));
    }
    if (Array.isArray(value)) {
      for (let index = 0; index < value.length; index++) this.visitMember(index, value[index]);
    } else {
      if (value.constructor !== Object && kindOf(value) !== 'Object') {
        this.refuse(`an instance of ${kindOf(value)}`);
      }
      for (const key of Object.keys(value)) {
        this.visitMember(key, (value as Record<string, unknown>)[key]);
      }
    }
    this.ancestors.pop();
  }

  private visitMember(key: string | number, member: unknown): void {
    this.path.push(key);
    const value = this.resolve(member, key);
    // An undefined property is left out, but in an array it would turn into null.
    if (typeof key === 'number') this.visit(value);
    else if (value !== undefined) {
      this.minBytes += key.length;
      this.visit(value);
    }
    this.path.pop();
  }

  /** A cycle runs into one limit or the other, so only then is it looked for. */
  private refuseExcess(error: PgQueueError): never {
    const repeat = this.ancestors.findIndex((one, depth) => this.ancestors.indexOf(one) < depth);
    if (repeat < 0) throw error;
    this.path.length = repeat;
    this.refuse('a circular reference');
  }

  private refuse(what: string, options?: ErrorOptions): never {
    const where = this.path.length > 0 ? `"${this.path.join('.').slice(0, 200)}"` : 'it';
    const message = `${this.limits.subject} is not JSON: ${where} is ${what}.`;
    throw new PgQueueError('INVALID_PAYLOAD', message, options);
  }
}

function kindOf(value: object): string {
  return Object.prototype.toString.call(value).slice('[object '.length, -1);
}

function tooLarge({ subject, maxBytes }: JsonLimits): PgQueueError {
  return new PgQueueError(
    'PAYLOAD_TOO_LARGE',
    `${subject} is larger than the limit of ${maxBytes} bytes. Store the data elsewhere and pass its key.`,
  );
}

/** JSON text for `value`, or an error that says where it is not JSON. Errors never quote values. */
export function encodeJson(value: unknown, limits: JsonLimits, replace?: Replacer): string {
  checkJson(value, limits, replace);
  return stringifyWithin(value, limits, replace);
}

export function checkJson(value: unknown, limits: JsonLimits, replace?: Replacer): void {
  new JsonCheck(limits, replace).check(value);
}

export function stringifyWithin(value: unknown, limits: JsonLimits, replace?: Replacer): string {
  const json = JSON.stringify(value, replace && ((_, member) => replace(member)));
  if (!fitsIn(json, limits.maxBytes)) throw tooLarge(limits);
  return json;
}

/** The digits of 2^53. */
const DIGITS = 16;
/** An escape, a quote or a number. Matching whole strings would overflow the stack on a long one. */
const TOKEN = /\\.|"|-?\d[\d.eE+-]*/g;

/**
 * Like `JSON.parse`, but a number past 2^53 that JavaScript would change comes as text, as pg gives
 * a `bigint`. Only other languages write those: what `JSON.stringify` wrote comes back unchanged.
 */
export function parseJson(json: string): unknown {
  if (!mayBeUnsafe(json)) return JSON.parse(json);
  let isInString = false;
  return JSON.parse(
    json.replace(TOKEN, (token) => {
      if (token === '"') isInString = !isInString;
      return !isInString && losesDigits(token) ? `"${token}"` : token;
    }),
  );
}

/**
 * Whether a number past 2^53 may be in the text. Most text has none, and only every sixteenth character
 * must be read to see that. A regular expression would read them all, and take longer than the parse.
 */
function mayBeUnsafe(json: string): boolean {
  for (let at = DIGITS - 1; at < json.length; at += DIGITS) {
    if (!isDigitAt(json, at)) continue;
    let start = at;
    while (start > 0 && isDigitAt(json, start - 1)) start--;
    while (at < json.length && isDigitAt(json, at)) at++;
    const isLong = at - start > DIGITS || (at - start === DIGITS && json[start] === '9');
    if (isLong && /[:,[\s-]/.test(json[start - 1] ?? ' ')) return true;
  }
  return false;
}

function isDigitAt(text: string, at: number): boolean {
  const code = text.charCodeAt(at);
  return code >= 48 && code <= 57;
}

function losesDigits(token: string): boolean {
  if (!/^-?[1-9]\d{15,}(\.\d+)?$/.test(token)) return false;
  const number = Number(token);
  return Math.abs(number) > Number.MAX_SAFE_INTEGER && String(number) !== token;
}
