import { isDeepStrictEqual } from 'node:util';
import { decodeRichJson, encodeRichJson, parseJson } from '@pg-queue/common';
import type { Entry } from './entry.js';
import type { Journal } from './journal.js';

// Two kinds of note say which payload a step saw. An edit first stores the payload that it replaces, which
// ends an edition; see keep_payload. And the first run of each edition stores what its schema made of it.

const REPLACED = '\x1freplaced ';
export const CHECKED = '\x1fchecked ';

/** What a schema has made of a value, for the journal. With no `result`, it has left the value as it was. */
export interface Checked {
  result?: string;
  /** The output has parts that only the schema can make again, such as instances. `result` leaves them out. */
  isRaw?: boolean;
}

const isPlain = (value: unknown): value is Record<string, unknown> =>
  Array.isArray(value) ||
  (Object(value) === value &&
    !Object.getPrototypeOf(Object.getPrototypeOf(value) ?? Object.prototype));

function mapMembers(value: object, change: (member: unknown, key: string) => unknown): unknown {
  if (Array.isArray(value)) return value.map((one, index) => change(one, `${index}`));
  return Object.fromEntries(Object.entries(value).map(([key, one]) => [key, change(one, key)]));
}

export function checkedOf(input: unknown, output: unknown, maxBytes: number): Checked {
  if (isDeepStrictEqual(input, output)) return {};
  const exactly = (value: unknown): string | undefined => {
    try {
      const json = encodeRichJson(value, { subject: "A schema's output", maxBytes });
      return isDeepStrictEqual(decodeRichJson(json), value) ? json : undefined;
    } catch {
      return undefined;
    }
  };
  // A cycle is left to the schema too.
  const seen = new Set<unknown>();
  const storable = (part: unknown): unknown => {
    if (!isPlain(part)) return exactly(part) && part;
    return seen.has(part) ? undefined : (seen.add(part), mapMembers(part, storable));
  };
  const result = exactly(output);
  return result ? { result } : { result: exactly(storable(output)), isRaw: true };
}

/** What the first run's schema gave: the stored parts, and the rest of what the schema has `made` now. */
export function withStoredParts(made: unknown, { result }: Partial<Entry> = {}): unknown {
  const fill = (stored: unknown, from: unknown): unknown => {
    if (!isPlain(stored)) return stored === undefined ? from : stored;
    return mapMembers(stored, (one, key) => fill(one, (from as typeof stored | undefined)?.[key]));
  };
  return result ? fill(decodeRichJson(result), made) : made;
}

/** A quick copy of data that the handler may go on to change. Instances of its own classes are shared. */
export function snapshotOf(value: unknown): unknown {
  const copies = new Map<unknown, Record<string, unknown>>();
  const copy = (part: unknown): unknown => {
    if (typeof part !== 'object' || part === null) return part;
    const type: unknown = Object.getPrototypeOf(part);
    if (type === Date.prototype) return new Date(part as Date);
    if (type === Set.prototype) return new Set([...(part as Set<unknown>)].map(copy));
    if (type === Map.prototype)
      return new Map([...(part as Map<unknown, unknown>)].map(([key, one]) => [key, copy(one)]));
    if (!isPlain(part)) return part;
    if (!copies.has(part))
      copies.set(part, (Array.isArray(part) ? part.slice() : { ...part }) as never);
    return copies.get(part);
  };
  const root = copy(value);
  for (const one of copies.values()) for (const key of Object.keys(one)) one[key] = copy(one[key]);
  return root;
}

/** The running jobs whose payload an earlier run has worked with, so that no check may refuse it now. */
export const acceptedJobs = new WeakSet<object>();

/** The payloads that a job has had. */
export class SeenPayloads {
  private readonly replaced: Entry[];

  constructor(private readonly journal: Journal) {
    this.replaced = [...journal.entries.values()]
      .filter(({ name, kind }) => kind === 'note' && name.startsWith(REPLACED))
      .sort((a, b) => (a.savedAt as number) - (b.savedAt as number));
  }

  /** The edition that an entry's step saw, or with no entry the present one. */
  editionOf(entry?: Entry): number {
    const at = entry?.begunAt ?? entry?.savedAt ?? Infinity;
    return this.replaced.filter(({ savedAt = 0 }) => savedAt < at).length;
  }

  /** The payload of that edition, and the note of what its schema made of it. */
  payloadOf(edition: number, present: unknown): { payload: unknown; checked?: Entry } {
    const checked = this.journal.entries.get(CHECKED + edition);
    if (checked?.result && !checked.isRaw)
      return { payload: decodeRichJson(checked.result), checked };
    const replaced = this.replaced[edition]?.result;
    return { payload: replaced ? parseJson(replaced) : present, checked };
  }

  /** Whether a step or a wait has begun with the present payload, which was therefore let in. */
  get isInUse(): boolean {
    const since = this.replaced.at(-1)?.savedAt ?? 0;
    return [...this.journal.entries.values()].some(
      ({ kind, savedAt = 0 }) => kind !== 'note' && savedAt > since,
    );
  }

  noteChecked(checked: Checked): void {
    this.journal.writer.note(CHECKED + this.editionOf(), checked);
  }
}
