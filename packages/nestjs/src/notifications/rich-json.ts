import { isAnyArrayBuffer, isDate } from 'node:util/types';
import { MAX_JSON_DEPTH, PgQueueError } from '@pg-queue/common';

// JSON that also carries some kinds of value which JSON lacks. Each becomes text, and a list beside
// the value says where it is. So no plain data can be mistaken for one.

const KINDS = {
  binary: (text: string): unknown => Buffer.from(text, 'base64'),
  date: (text: string): unknown => new Date(Number(text)),
  bigint: (text: string): unknown => BigInt(text),
};

type Kind = keyof typeof KINDS;
type Path = (string | number)[];
type Place = [kind: Kind, ...path: Path];
type Container = Record<string | number, unknown>;

/** A value as plain data, and the places of what was turned into text. */
export type RichJson = [value: unknown, ...places: Place[]];

/** Gives a value's kind and text, if it is to be kept. */
export type Recognizer = (value: unknown) => [Kind, string] | undefined;

export const binaryOnly: Recognizer = (value) => {
  if (ArrayBuffer.isView(value)) {
    const bytes = Buffer.from(value.buffer, value.byteOffset, value.byteLength);
    return ['binary', bytes.toString('base64')];
  }
  return isAnyArrayBuffer(value) ? binaryOnly(new Uint8Array(value)) : undefined;
};

export const allKinds: Recognizer = (value) => {
  if (typeof value === 'bigint') return ['bigint', String(value)];
  return isDate(value) ? ['date', String(value.getTime())] : binaryOnly(value);
};

/** It changes nothing in `root`, and copies only the objects on the way to what it replaces. */
export function toRichJson(root: unknown, recognize: Recognizer): RichJson {
  const places: Place[] = [];
  const path: Path = [];

  function visit(value: unknown): unknown {
    if (value === null || (typeof value !== 'object' && typeof value !== 'bigint')) return value;
    const found = recognize(value);
    if (found) {
      places.push([found[0], ...path]);
      return found[1];
    }
    if (typeof value === 'bigint' || 'toJSON' in value) return value;
    if (path.length > MAX_JSON_DEPTH) {
      throw new PgQueueError(
        'INVALID_PAYLOAD',
        `The payload refers to itself, or is nested more than ${MAX_JSON_DEPTH} deep.`,
      );
    }
    const isList = Array.isArray(value);
    let copy: Container | undefined;
    for (const key of isList ? value.keys() : Object.keys(value)) {
      const item = (value as Container)[key];
      path.push(key);
      const replaced = visit(item);
      path.pop();
      if (Object.is(replaced, item)) continue;
      copy ??= (isList ? [...(value as unknown[])] : { ...value }) as Container;
      copy[key] = replaced;
    }
    return copy ?? value;
  }

  return [visit(root), ...places];
}

/** It puts the values back in place, so give it a parsed copy of its own. */
export function fromRichJson(rich: RichJson): unknown {
  for (let index = 1; index < rich.length; index++) {
    const [kind, ...path] = rich[index] as Place;
    let holder = rich as unknown as Container;
    let key: string | number = 0;
    for (const next of path) [holder, key] = [own(holder, key) as Container, next];
    holder[key] = KINDS[kind](own(holder, key) as string);
  }
  return rich[0];
}

/** A path must not lead into a prototype. */
function own(holder: Container, key: string | number): unknown {
  if (Object.hasOwn(holder, key)) return holder[key];
  throw new PgQueueError('INVALID_PAYLOAD', 'A message names a value that it does not have.');
}
