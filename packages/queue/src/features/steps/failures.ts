import { createHash } from 'node:crypto';
import { type Entry, isSettled, type Place } from './entry.js';
import type { Call, StepRequest } from './journal-calls.js';
import type { JournalWriter } from './journal-writer.js';

/** The name of the note about the last failure that was opened again: its error, and the outcomes that followed. */
const REOPENED = '\x1freopened';

type Reopened = [digest: string, followers: string[]];

/** Equal for two failures of one call, in one place, that a `catch` cannot tell apart. */
function digestOf({ name, error }: Entry, position: number): string {
  const parts: unknown = JSON.parse(error!, (key, part: unknown) => (key === 'stack' ? 0 : part));
  return createHash('sha256')
    .update(JSON.stringify([name, position, parts]))
    .digest('base64');
}

/**
 * Decides which of a run's failures stand. The handler is told of one at once, and it is stored as standing
 * when something begins after it. If it then fails the attempt after all, it is opened again.
 */
export class Failures {
  /** How often each name has failed in this run. It may then be called again, as a new entry. */
  readonly tries = new Map<string, number>();
  /** Bad news after which nothing has begun, with the place that a failure takes if it comes to stand. */
  readonly unpassed = new Map<Entry, Place | undefined>();
  /** The entry behind each error that the handler has been told. */
  readonly told = new Map<unknown, Entry>();
  /** The handler has read `job.attempt`, so the same failure need not lead it the same way. */
  knowsAttempt = false;

  constructor(
    private readonly entries: Map<string, Entry>,
    private readonly calls: Map<string, Call>,
    private readonly writer: JournalWriter,
  ) {}

  /** Something begins, so the bad news before it stands. Says whether there was any. */
  pass(): boolean {
    if (this.unpassed.size === 0) return false;
    for (const [entry, place] of this.unpassed) {
      if (place) Object.assign(entry, { state: 'failed', ...place });
      entry.isProvisional = undefined;
      this.calls.get(entry.name)?.request.onStand?.();
      this.writer.mark(entry, { isMoved: !place });
    }
    this.unpassed.clear();
    return true;
  }

  /** The failures that failed the attempt stand no longer. What followed them may never be called again. */
  reopen(thrown: unknown, isFinal: boolean): void {
    const { entries, calls, writer } = this;
    const reopened = [...causesOf(thrown)].flatMap((error) => {
      const entry = this.told.get(error);
      if (entry?.state !== 'failed' || entry.isProvisional) return [];
      // A step that has used up its own attempts gets new ones only from a retry by hand.
      return isFinal || !(calls.get(entry.name)?.request as StepRequest).retryMs ? entry : [];
    });
    if (reopened.length === 0) return;
    const first = Math.min(...reopened.map(({ position }) => position ?? Infinity));
    const stored = [...entries.values()].filter((one) => isSettled(one) || this.isStored(one));
    const later = stored.filter(
      (one) =>
        one.kind !== 'note' && !one.isOptional && (!isSettled(one) || one.position! >= first),
    );
    if (later.some(({ compensation }) => compensation === 'pending'))
      writer.note(WAY + waysOf(stored).length, { result: JSON.stringify(keptOf(stored)) });
    const followers = later.filter((one) => isSettled(one) && one !== reopened[0]);
    const names =
      reopened.length === 1 && !this.knowsAttempt ? followers.map(({ name }) => name) : [];
    const note: Reopened = [digestOf(reopened[0]!, first), names];
    writer.note(REOPENED, { result: JSON.stringify(note) });
    for (const entry of later) entry.isOptional = true;
    // The first is sure to be called again.
    for (const entry of reopened)
      Object.assign(entry, { state: 'open', isOptional: entry.position !== first });
    for (const entry of [...reopened, ...later]) writer.mark(entry, { isMoved: true });
  }

  /** If this failure is just like the one that was opened again, the outcomes that followed that one, last first. */
  followersOf(entry: Entry, position: number): Entry[] {
    const json = this.entries.get(REOPENED)?.result;
    if (!json || this.knowsAttempt) return [];
    const [digest, names] = JSON.parse(json) as Reopened;
    const followers = names.map((name) => this.entries.get(name)!);
    const isLeft = (one: Entry): unknown =>
      one.isOptional && isSettled(one) && !this.calls.has(one.name);
    if (digest !== digestOf(entry, position) || !followers.every(isLeft)) return [];
    return followers.sort((a, b) => b.position! - a.position!);
  }

  isStored({ name, compensation }: Entry): boolean {
    return compensation !== undefined || !this.calls.get(name)?.isNew;
  }
}

/** An error, its causes, and the errors that it gathers. */
function causesOf(thrown: unknown): Set<unknown> {
  const found = new Set([thrown]);
  for (const error of found) {
    const { cause, errors } = (error ?? {}) as { cause?: unknown; errors?: unknown };
    if (cause !== undefined) found.add(cause);
    if (Array.isArray(errors)) for (const one of errors) found.add(one);
  }
  return found;
}

// When a failure that the handler went past is tried again, the handler may take another way, and never
// again come to the steps that followed. If some of those may have to be undone, a note keeps the journal's
// order as it was, and the compensations replay that.

const WAY = '\x1fway ';

type Kept = Pick<Entry, 'name' | 'state' | 'position' | 'isOptional' | 'error' | 'failures'>;

const waysOf = (entries: Entry[]): Entry[] =>
  entries.filter(({ name, kind }) => kind === 'note' && name.startsWith(WAY));

/** The way that these entries stand for, without what is left over from earlier ones. */
function keptOf(entries: Entry[]): Kept[] {
  return entries.flatMap(({ name, kind, state, position, isOptional, error, failures }) => {
    if (kind === 'note' || (isOptional && position !== undefined && state !== 'open')) return [];
    if (state !== 'failed') error = undefined;
    return { name, state, position, isOptional, failures, error };
  });
}

/** The entries that have a compensation to run, last first. */
export interface Owing {
  /** Those that one replay comes to. */
  now: Entry[];
  hasMore: boolean;
}

/** What is to be undone, and the journal as it was on the way that led to the last of that. */
export function wayToUndo(entries: Entry[]): { owed: Owing; entries: Entry[] } {
  const owed = entries
    .filter(({ compensation }) => compensation === 'pending')
    .sort((a, b) => b.savedAt! - a.savedAt! || (b.position ?? 0) - (a.position ?? 0));
  const ways = waysOf(entries)
    .sort((a, b) => b.savedAt! - a.savedAt!)
    .map(({ result }) => new Map((JSON.parse(result!) as Kept[]).map((kept) => [kept.name, kept])));
  const wayOf = (entry?: Entry): Map<string, Kept> | undefined =>
    ways.find(
      (way) => entry?.isOptional && way.has(entry.name) && !way.get(entry.name)?.isOptional,
    );

  const way = wayOf(owed[0]);
  const others = owed.findIndex((entry) => wayOf(entry) !== way);
  return {
    owed: { now: others < 0 ? owed : owed.slice(0, others), hasMore: others >= 0 },
    entries: entries.flatMap((entry) => {
      if (!way || entry.kind === 'note') return { ...entry };
      const kept = way.get(entry.name);
      return kept ? { ...entry, isOptional: undefined, position: undefined, ...kept } : [];
    }),
  };
}
