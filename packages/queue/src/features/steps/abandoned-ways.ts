import type { Entry } from './entry.js';

// When a failure that the handler went past is tried again, the handler may take another way, and never
// again come to the steps that followed. If some of those may have to be undone, a note keeps the journal's
// order as it was, and the compensations replay that.

const WAY = '\x1fway ';

type Kept = Pick<Entry, 'name' | 'state' | 'position' | 'isLoose' | 'error' | 'failures'>;

const waysOf = (entries: Entry[]): Entry[] =>
  entries.filter(({ name, kind }) => kind === 'note' && name.startsWith(WAY));

/** The note that keeps the way which these entries stand for. */
export function noteOfWay(entries: Entry[]): Entry {
  const kept = entries.flatMap(
    ({ name, kind, state, position, isLoose, error, failures }): Kept[] => {
      // It is left over from an earlier way.
      if (kind === 'note' || (isLoose && position !== undefined && state !== 'open')) return [];
      return [
        { name, state, position, isLoose, failures, error: state === 'failed' ? error : undefined },
      ];
    },
  );
  return {
    name: WAY + waysOf(entries).length,
    kind: 'note',
    state: 'done',
    result: JSON.stringify(kept),
  };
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
    ways.find((way) => entry?.isLoose && way.has(entry.name) && !way.get(entry.name)?.isLoose);

  const way = wayOf(owed[0]);
  const others = owed.findIndex((entry) => wayOf(entry) !== way);
  return {
    owed: { now: others < 0 ? owed : owed.slice(0, others), hasMore: others >= 0 },
    entries: entries.flatMap((entry) => {
      if (!way || entry.kind === 'note') return { ...entry };
      const kept = way.get(entry.name);
      return kept ? { ...entry, isLoose: undefined, position: undefined, ...kept } : [];
    }),
  };
}
