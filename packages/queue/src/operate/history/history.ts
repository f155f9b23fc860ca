/** For each range, the seconds that a point spans and the number of points. */
export const HISTORY_RANGES = {
  '10m': [10, 60],
  '1h': [60, 60],
  '6h': [300, 72],
  '24h': [600, 144],
} as const;

/** How far back a history goes. */
export type HistoryRange = keyof typeof HISTORY_RANGES;

/** The attempts that ended in one span of time. The times are null if none did. */
export interface HistoryPoint {
  /** The start of the span, in epoch milliseconds. */
  at: number;
  completed: number;
  /** Attempts that failed and left the job another. */
  retried: number;
  dead: number;
  /** From when a job was due until a worker took it. */
  meanWaitMs: number | null;
  /** The same, or how long a job had by then been waiting behind its ordering key. */
  longestWaitMs: number | null;
  meanRunMs: number | null;
}

/** What workers did, oldest first. The last point is still filling. */
export interface History {
  /** The database's clock, in epoch milliseconds. */
  now: number;
  stepMs: number;
  points: HistoryPoint[];
}

/** One queue's last five minutes. */
export interface Activity {
  queue: string;
  /** Jobs completed in each of 30 spans of 10 seconds, oldest first. */
  completed: number[];
  /** Attempts that failed in all of them. */
  failed: number;
}
