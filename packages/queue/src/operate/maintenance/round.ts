/** A table's counters, which Postgres updates some seconds late. */
export interface TableCounters {
  name: string;
  live: number;
  dead: number;
  /** Totals since the statistics were last reset. */
  inserted: number;
  deleted: number;
  /** Changes with each vacuum that the counters include. */
  vacuumedAt: string | null;
  /** Only the owner may drop an index; the MAINTAIN privilege does not allow it. */
  isOwned: boolean;
}

/** What maintain.sql returns. */
export interface Round {
  cursors: string;
  /** Pruning ran out of time. */
  more: boolean;
  /** Why each task that failed did so. */
  errors: string[];
  nextXid: number;
  /** Vacuum can remove the rows that transactions before this one deleted. */
  horizon: number;
  serverVersion: number;
  /** The tables that this role may vacuum. */
  tables: TableCounters[];
}

/** When maintenance acts. Times are in milliseconds. */
export const TUNING = {
  roundMs: 2000,
  /** Dead rows, beyond a fifth of the live ones, that do not wait for autovacuum's next visit. */
  manyDeadRows: 100_000,
  /** Dead rows that autovacuum gets `autovacuumGraceMs` to remove. */
  fewDeadRows: 2000,
  autovacuumGraceMs: 120_000,
  /** How long a vacuum waits for a backlog to drain. */
  drainGraceMs: 120_000,
  /** How often sizes are measured. */
  measureMs: 20_000,
  /** The least waste that is worth a rebuild or a truncation. */
  wastedBytes: 8 * 2 ** 20,
  /** How long a command may wait for a lock or an old snapshot. */
  patienceMs: 5000,
  /** The pause before a command that failed, or gained nothing, is tried again. */
  retryMs: 300_000,
};

export type Tuning = typeof TUNING;
