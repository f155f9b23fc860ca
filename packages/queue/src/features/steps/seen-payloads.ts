import { isDeepStrictEqual } from 'node:util';
import { decodeRichJson, encodeRichJson, parseJson } from '@pg-queue/common';
import type { Entry } from './entry.js';
import type { Journal } from './journal.js';

// Two kinds of note say which payload a step saw. An edit first stores the payload that it replaces, which
// ends an edition; see keep_payload. And the first run of each edition stores what its schema made of it.

const REPLACED = '\x1freplaced ';
const CHECKED = '\x1fchecked ';

/** What a schema has made of a value, for the journal. With no `result`, it has left the value as it was. */
export interface Checked {
  result?: string;
  /** It has accepted the value, but only a schema can make its output again. */
  isRaw?: boolean;
}

/** Undefined if the output would not come back the same, as an instance of a class would not. */
export function storableOutput(
  input: unknown,
  output: unknown,
  maxBytes: number,
): Checked | undefined {
  if (isDeepStrictEqual(input, output)) return {};
  try {
    const result = encodeRichJson(output, { subject: "A schema's output", maxBytes });
    return isDeepStrictEqual(decodeRichJson(result), output) ? { result } : undefined;
  } catch {
    return undefined;
  }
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
    if (!Array.isArray(part) && type && Object.getPrototypeOf(type)) return part;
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
    return this.replaced.filter(({ savedAt = 0 }) => savedAt < (entry?.savedAt ?? Infinity)).length;
  }

  payloadOf(
    edition: number,
    present: unknown,
  ): { payload: unknown; isChecked: boolean; isAccepted?: boolean } {
    const checked = this.journal.entries.get(CHECKED + edition);
    if (checked?.result) return { payload: decodeRichJson(checked.result), isChecked: true };
    const replaced = this.replaced[edition]?.result;
    const payload = replaced ? parseJson(replaced) : present;
    return {
      payload,
      isChecked: checked !== undefined && !checked.isRaw,
      isAccepted: checked?.isRaw,
    };
  }

  /** Whether a step or a wait has begun with the present payload, which was therefore let in. */
  get isInUse(): boolean {
    const since = this.replaced.at(-1)?.savedAt ?? 0;
    return [...this.journal.entries.values()].some(
      ({ kind, savedAt = 0 }) => kind !== 'note' && savedAt > since,
    );
  }

  noteChecked(checked: Checked): void {
    this.journal.note({
      name: CHECKED + this.editionOf(),
      kind: 'note',
      state: 'done',
      ...checked,
    });
  }
}
