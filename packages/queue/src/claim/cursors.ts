/** A place in a lane: after this `run_at`, in microseconds, and this id. */
export type Cursor = [runAt: number, id: number];

/** See lock-ready.sql. The lane '' holds the ungrouped jobs. */
export type CursorState = Record<string, { turn: string; lanes: Record<string, Cursor> }>;

/** Each known priority costs every claim a look, so only the most urgent are remembered. */
const MOST_PRIORITIES = 32;

function earlier(a: Cursor, b: Cursor): Cursor {
  return a[0] < b[0] || (a[0] === b[0] && a[1] <= b[1]) ? a : b;
}

/**
 * Where a worker's next claim resumes. Rewinds wait until that claim, so that the reply to one
 * under way cannot undo them.
 */
export class Cursors {
  private state: CursorState = {};
  private rewindTo?: Cursor;
  private fronts?: Record<string, Cursor>;

  /** Jobs may have appeared at or after this time, in any lane. */
  rewind(from: number): void {
    if (!this.rewindTo || from < this.rewindTo[0]) this.rewindTo = [from, 0];
  }

  /** The poll found the first ungrouped job of each priority just after these places. */
  sweep(fronts: Record<string, Cursor>): void {
    this.fronts = fronts;
  }

  /** The state to send, as JSON. */
  take(): string {
    for (const [priority, place] of Object.entries(this.state)) {
      const lanes = Object.entries(place.lanes)
        // The poll does not look into each group, so those start again from their fronts.
        .filter(([group]) => !this.fronts || group === '')
        .map(([group, cursor]): [string, Cursor] => {
          const rewound = earlier(cursor, this.rewindTo ?? cursor);
          return [group, earlier(rewound, this.fronts?.[priority] ?? rewound)];
        });
      place.lanes = Object.fromEntries(lanes);
    }
    this.rewindTo = this.fronts = undefined;
    return JSON.stringify(this.state);
  }

  advance(state: CursorState): void {
    const places = Object.entries(state);
    if (places.length > MOST_PRIORITIES) {
      places.sort(([a], [b]) => Number(a) - Number(b)).length = MOST_PRIORITIES;
    }
    this.state = Object.fromEntries(places);
  }
}
