import type { Change, Entry, JournalStore } from './entry.js';

type Remarks = Omit<Change, keyof Entry>;

/** Sends a run's changed entries to the store, one append at a time, so that none overtakes another. */
export class JournalWriter {
  private readonly unsent = new Map<Entry, Remarks>();
  private last: Promise<void> = Promise.resolve();
  private next?: Promise<void>;

  constructor(
    private readonly store: JournalStore,
    /** Hears that an append has failed. After that, only what outlasts a cancel is sent. */
    private readonly onFailure: (error: unknown) => void,
    private readonly isAborted: () => boolean,
  ) {}

  /** Has the entry go with the next append, as it is by then. */
  mark(entry: Entry, remarks: Remarks = {}): void {
    const before = this.unsent.get(entry);
    const isMoved = remarks.isMoved && (!before || before.isMoved);
    this.unsent.set(entry, { ...before, ...remarks, isMoved });
  }

  /** Resolves once all that is marked has been stored, or has failed. */
  flush(): Promise<void> {
    if (this.unsent.size === 0) return this.last;
    return (this.last = this.next ??= this.last.then(() => this.send()));
  }

  private async send(): Promise<void> {
    this.next = undefined;
    const changes: Change[] = [];
    for (const [entry, remarks] of this.unsent) {
      if (this.isAborted() && !remarks.outlastsCancel) continue;
      changes.push({ ...entry, ...remarks, result: remarks.isMoved ? null : entry.result });
    }
    this.unsent.clear();
    try {
      if (changes.length > 0) await this.store.append(changes);
    } catch (error) {
      this.onFailure(error);
    }
  }
}
