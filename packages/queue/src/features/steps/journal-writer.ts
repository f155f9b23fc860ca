import { type Change, copyOf, type Entry, type JournalStore, type Remarks } from './entry.js';

/** Sends a run's changed entries to the store, one append at a time, so that none overtakes another. */
export class JournalWriter {
  private readonly unsent = new Map<Entry, Remarks>();
  private sending?: Promise<void>;
  private next?: Promise<void>;

  constructor(
    private readonly store: JournalStore,
    private readonly entries: Map<string, Entry>,
    /** Hears that an append has failed. After that, only what outlasts a cancel is sent. */
    private readonly onFailure: (error: unknown) => void,
    private readonly isAborted: () => boolean,
  ) {}

  /** Has the entry go with the next append, as it is by then. */
  mark(entry: Entry, remarks: Remarks = {}): void {
    const before = this.unsent.get(entry);
    const isMoved = remarks.isMoved && before?.isMoved;
    this.unsent.set(entry, before ? { ...before, ...remarks, isMoved } : remarks);
  }

  /** Adds an entry that no call asks for. */
  note(name: string, more?: Partial<Entry>): void {
    const entry: Entry = { name, kind: 'note', state: 'done', ...more };
    this.entries.set(name, entry);
    this.mark(entry);
  }

  /** Resolves once all that is marked has been stored, or has failed. */
  flush(): Promise<void> {
    if (this.next) return this.next;
    if (this.unsent.size === 0) return this.sending ?? Promise.resolve();
    return this.sending ? (this.next = this.sending.then(() => this.send())) : this.send();
  }

  private send(): Promise<void> {
    this.next = undefined;
    const changes: Change[] = [];
    for (const [entry, remarks] of this.unsent) {
      if (this.isAborted() && !remarks.outlastsCancel) continue;
      changes.push(copyOf(entry, remarks));
    }
    this.unsent.clear();
    if (changes.length === 0) return Promise.resolve();
    const end = (): void => (this.sending = undefined);
    return (this.sending = this.store.append(changes).then(end, (error: unknown) => {
      end();
      this.onFailure(error);
    }));
  }
}
