/** Where a claim resumes in a lane: after this `run_at`, in microseconds, and this id. */
export type Cursor = [runAt: number, id: string];

/**
 * For each priority, the group that had the last turn and the cursor of each lane. The lane ''
 * holds the ungrouped jobs. See lock-ready.sql.
 */
export type CursorState = Record<string, { turn: string; lanes: Record<string, Cursor> }>;

/** Every claim reads each remembered priority, so only the most recently used are remembered. */
const MOST_PRIORITIES = 32;
/**
 * Cursors of drained groups pile up and travel with every claim, so past this many they are
 * dropped.
 */
const MOST_LANES = 100;

function earlier(a: Cursor, b: Cursor): Cursor {
  return a[0] < b[0] || (a[0] === b[0] && BigInt(a[1]) <= BigInt(b[1])) ? a : b;
}

/**
 * Where a worker's next claim resumes. Rewinds wait until that claim, so that the reply to one
 * under way cannot undo them.
 */
export class Cursors {
  private state: CursorState = {};
  /** The keys of `state`, by when they were added or their turn last moved, oldest first. */
  private readonly byUse = new Set<string>();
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
    for (const [priority, ofPriority] of Object.entries(this.state)) {
      const known = Object.entries(ofPriority.lanes);
      // The poll does not look into each group, so those start again from their fronts.
      const keepsGroups = !this.fronts && known.length <= MOST_LANES;
      const lanes = known
        .filter(([group]) => keepsGroups || group === '')
        .map(([group, cursor]): [string, Cursor] => {
          const rewound = earlier(cursor, this.rewindTo ?? cursor);
          return [group, earlier(rewound, this.fronts?.[priority] ?? rewound)];
        });
      ofPriority.lanes = Object.fromEntries(lanes);
    }
    this.rewindTo = this.fronts = undefined;
    return this.state;
  }

  advance(state: CursorState): void {
    for (const [priority, { turn }] of Object.entries(state)) {
      if (turn === this.state[priority]?.turn) continue;
      this.byUse.delete(priority);
      this.byUse.add(priority);
    }
    for (const priority of this.byUse) {
      if (this.byUse.size <= MOST_PRIORITIES) break;
      this.byUse.delete(priority);
      delete state[priority];
    }
    this.state = state;
  }
}
