/** The size of a table or an index. */
export interface RelationSize {
  name: string;
  bytes: number;
  /** About what it would take with only its live rows, at its fillfactor. From a sample. */
  neededBytes: number;
}

/** One of a table's indexes. */
export interface IndexSize extends RelationSize {
  /** False while it is being rebuilt, or after a rebuild was interrupted. */
  valid: boolean;
  /** Whether it can be rebuilt while jobs are enqueued. */
  rebuildable: boolean;
}

/** One of the queue's tables. The row counts are Postgres's estimates. */
export interface TableSize extends RelationSize {
  liveRows: number;
  deadRows: number;
  /** The size of its large values, which are stored apart and are not part of `bytes`. */
  toastBytes: number;
  /** An ISO time in UTC, to the second, or null if none is on record. */
  lastVacuumAt: string | null;
  indexes: IndexSize[];
}

/** Free space up to this many times the need is the normal slack between two vacuums. */
const SLACK_FACTOR = 4;

/** The bytes that a relation could give back, or 0 if it is in proportion to what it holds. */
export function wastedBytes({ bytes, neededBytes }: RelationSize, reserve = 0): number {
  return bytes > SLACK_FACTOR * (neededBytes + reserve) ? bytes - neededBytes : 0;
}
