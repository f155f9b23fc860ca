/** Where a claim resumes in a lane: after this `run_at`, in microseconds, and this id. */
export type Cursor = [runAt: number, id: string];

/** For each priority, the cursor of the jobs in no group. Groups have theirs in the table `lane`. */
export type CursorState = Record<string, { lanes: { ''?: Cursor } }>;

/** Every claim reads each remembered priority, so only the newest are remembered. */
const MOST_PRIORITIES = 32;

function earlier(a: Cursor, b: Cursor): Cursor {
  return a[0] < b[0] || (a[0] === b[0] && BigInt(a[1]) <= BigInt(b[1])) ? a : b;
}

/**
 * Where a worker's next claim resumes. Rewinds wait until that claim, so that the reply to one
 * under way cannot undo them.
 */
export class Cursors {
  private state: CursorState = {};
  /** The keys of `state`, by when they were added, oldest first. */
  private readonly byAge = new Set<string>();
  private rewindTo?: Cursor;
  private fronts?: Record<string, Cursor>;

  /** Jobs may have appeared at or after this time, in any lane. */
  rewind(from: number): void {
    if (!this.rewindTo || from < this.rewindTo[0]) this.rewindTo = [from, '0'];
  }

  /** Takes the poll's cursors, each just before the front of one priority's ungrouped lane. */
  rewindToFronts(fronts: Record<string, Cursor>): void {
    this.fronts = fronts;
  }

  /** The state to send. */
  take(): CursorState {
    for (const [priority, { lanes }] of Object.entries(this.state)) {
      const cursor = lanes[''];
      if (!cursor) continue;
      const rewound = earlier(cursor, this.rewindTo ?? cursor);
      lanes[''] = earlier(rewound, this.fronts?.[priority] ?? rewound);
    }
    this.rewindTo = this.fronts = undefined;
    return this.state;
  }

  advance(state: CursorState): void {
    for (const priority of Object.keys(state)) this.byAge.add(priority);
    for (const priority of this.byAge) {
      if (this.byAge.size <= MOST_PRIORITIES) break;
      this.byAge.delete(priority);
      delete state[priority];
    }
    this.state = state;
  }
}
