import { type Entry, isOld, isSettled } from './entry.js';
import type { Call, CallRequest, Mismatch } from './journal-calls.js';

/**
 * `added` lets a new call start before stored ones. If the option stays on while the call is renamed, it would
 * let the call be made twice. So a note keeps where each such call was made.
 */
export const ADDED = '\x1fadded ';

/** The calls that a replay expects of the handler, and what it means if they do not come. */
export class Script {
  /** The stored outcomes that are yet to be told, last first. */
  readonly outcomes: Entry[] = [];
  /** The stored entries without an outcome whose calls have not come. */
  readonly begun = new Set<Entry>();
  /** A failure that was replayed without its error's class. */
  inexact?: Entry;
  /** The last step whose place is unknown: one from before the journal, or after a failure that is tried again. */
  private unplaced?: Entry;
  /** The step that was stored last, if it was inside another, which therefore runs again. */
  private lastInner?: Entry;
  private isUnordered?: boolean;
  /** The steps with a compensation from before the journal. */
  private readonly oldOwed: Entry[] = [];

  constructor(
    private readonly entries: Map<string, Entry>,
    private readonly calls: Map<string, Call>,
  ) {}

  /** Takes in the entries, once they are loaded. */
  read(mayBeSkipped?: boolean): void {
    this.isUnordered = mayBeSkipped;
    let last: Entry | undefined;
    for (const entry of this.entries.values()) {
      if (entry.kind === 'note') continue;
      if (isSettled(entry) && entry.savedAt! > (last?.savedAt ?? 0)) last = entry;
      if (entry.isOptional) {
        const hadPlace = entry.position === undefined ? isOld(entry) : entry.state === 'done';
        if (entry.kind === 'step' && hadPlace && entry.savedAt! > (this.unplaced?.savedAt ?? 0))
          this.unplaced = entry;
        if (!mayBeSkipped && isOld(entry) && entry.compensation && entry.position === undefined)
          this.oldOwed.push(entry);
      } else if (isSettled(entry)) this.outcomes.push(entry);
      else if (entry.state === 'open') this.begun.add(entry);
    }
    this.outcomes.sort((a, b) => b.position! - a.position!);
    if (last?.state === 'done' && last.position === undefined && !isOld(last))
      this.lastInner = last;
  }

  /** The call whose outcome is next, if it has come. */
  get next(): Call | undefined {
    const entry = this.outcomes.at(-1);
    return entry && this.calls.get(entry.name);
  }

  /** The stored entry whose call the replay needs next. */
  get missing(): Entry | undefined {
    return (
      this.outcomes.findLast(({ name }) => !this.calls.has(name)) ??
      this.begun.values().next().value
    );
  }

  /**
   * A step from before the journal that no new call may go ahead of. That engine stored a caught failure only on
   * the way to a compensation. Ahead of any other step, a new call may be one that had failed.
   */
  get unreached(): Entry | undefined {
    return this.oldOwed.find(({ name }) => !this.calls.has(name));
  }

  get isAnyCalled(): boolean {
    return this.outcomes.some(({ name }) => this.calls.has(name));
  }

  /** An entry that was made with `added`, whose call is due and has not come. The request may be that call. */
  formerSelfOf({ besides }: CallRequest): Entry | undefined {
    const { entries, calls } = this;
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

  /** Gives, once, a stored step that this new call may be under another name. Unchanged code may do the same. */
  takeSuspect({ after, request, isAside }: Call): Entry | undefined {
    const { unplaced, lastInner } = this;
    if (request.within) {
      this.lastInner = undefined;
      return lastInner;
    }
    if (!unplaced || isAside) return undefined;
    const cause = this.entries.get(after as string);
    const hasFailedAgain = cause?.state !== 'done' && (cause?.failures ?? 0) > 1;
    if (unplaced.position !== undefined && !hasFailedAgain && !this.isUnordered) return undefined;
    this.unplaced = undefined;
    return unplaced;
  }

  /**
   * The missing call is not coming. Gives the reason to hold the job, or else the entries that the code no
   * longer has, and skips those. `unstarted` has the calls that wait for the replay's end.
   */
  giveUp(
    stored: string,
    called: CallRequest | undefined,
    unstarted: Set<Call>,
    undo?: { isHandlerOver?: boolean },
  ): Mismatch | Entry[] {
    const { outcomes, begun, inexact } = this;
    if (inexact && (called || undo?.isHandlerOver))
      return { stored, called: inexact.name, reason: 'errorClass' };
    const former = called?.added && !undo && this.formerSelfOf(called);
    if (former) return { stored: former.name, called: called.name, reason: 'added' };
    if (called && !(undo && this.isAnyCalled))
      return { stored, called: called.name, reason: 'new' };

    const skipped = outcomes.length === 0 ? [...begun] : [];
    while (outcomes.length > 0 && !this.next) skipped.push(outcomes.pop() as Entry);
    for (const entry of skipped) begun.delete(entry);
    const owed = skipped.find(({ compensation }) => compensation === 'pending');
    if (!owed || undo) return skipped;
    const next = outcomes.at(-1) ?? [...unstarted][0]?.entry;
    return { stored: owed.name, called: next?.name ?? '', reason: 'removed' };
  }
}
