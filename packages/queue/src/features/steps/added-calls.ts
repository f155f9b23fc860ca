import type { Entry } from './entry.js';
import type { CallRequest } from './journal-calls.js';

// `added` lets a new call start before stored ones. If the option stays on while the call is renamed, it would
// let the call be made twice. So a note keeps where each such call was made.

const ADDED = '\x1fadded ';

/** `after` is the entry whose outcome the handler was told last, if any. */
export function noteOfAdded(name: string, after?: string): Entry {
  return { name: ADDED + name, kind: 'note', state: 'done', result: JSON.stringify(after ?? null) };
}

/** An entry that was made with `added`, whose call is due and has not come. The request may be that call. */
export function formerSelfOf(
  { besides }: CallRequest,
  entries: Map<string, Entry>,
  calls: Map<string, { isOver: boolean }>,
): Entry | undefined {
  for (const { name, kind, result } of entries.values()) {
    const entry =
      kind === 'note' && name.startsWith(ADDED) && entries.get(name.slice(ADDED.length));
    if (!entry || calls.has(entry.name) || besides?.includes(entry.name)) continue;
    const hasOnlyThrown = entry.error && entry.state !== 'done' && !entry.compensation;
    const after = JSON.parse(result as string) as string | null;
    if (!hasOnlyThrown && (after === null || calls.get(after)?.isOver)) return entry;
  }
  return undefined;
}
