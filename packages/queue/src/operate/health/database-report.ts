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

import type { FeatureFacts, Finding } from '../../run/feature.js';

export type { Finding, FindingLevel } from '../../run/feature.js';

/** Something that keeps vacuum from removing dead rows. */
export interface HorizonHolder {
  kind:
    | 'transaction'
    | 'idleInTransaction'
    | 'slot'
    | 'logicalSlot'
    | 'preparedTransaction'
    | 'standby';
  pid: number | null;
  /** The session's application name, the slot's name, or the prepared transaction's id. */
  name: string | null;
  /** A session's state if this role may see it, or `'inactive'` for a slot that nobody reads. */
  state: string | null;
  /** How many transactions have run since the oldest that it needs. */
  transactionsBehind: number;
  /** For how long it has held the horizon, or null if that is unknown. */
  heldMs: number | null;
  /** False where Postgres gives this role no start time. `heldMs` is then a lower bound. */
  exact: boolean;
}

/** A session that is in a transaction. `state` and `openMs` are null if this role may not see them. */
export interface OpenTransaction {
  pid: number;
  /** The session's application name. */
  name: string | null;
  state: string | null;
  openMs: number | null;
}

/** A maintenance task whose last try failed. */
export interface FailingTask {
  /** Such as `'prune archive'` or `'vacuum job'`. */
  task: string;
  /** Null if the failure was not an error from Postgres. */
  sqlState: string | null;
  /** How many tries in a row have failed. */
  failures: number;
}

/** What Postgres says about itself and the queue's tables. */
export interface DatabaseFacts extends FeatureFacts {
  /** Null while a table is locked against reading. */
  tables: TableSize[] | null;
  /** Up to ten, the longest first. */
  horizonHolders: HorizonHolder[];
  /** The ten oldest in this database, after any whose age is hidden. */
  openTransactions: OpenTransaction[];
  /** The age of the server's oldest unfrozen transaction id. Writes stop near 2.1 billion. */
  transactionIdAge: number;
  /** How full the server's notification queue is, from 0 to 1. */
  notificationQueueUsage: number;
  /** The server's `autovacuum` setting. */
  autovacuum: boolean;
  /** The server's `track_counts` setting, without which there are no row counts. */
  tracksCounts: boolean;
  /** Whether this role sees the state and age of other roles' sessions. */
  seesAllSessions: boolean;
  /** The process that prunes and vacuums, or null. `ownsTables` is also true with the MAINTAIN privilege. */
  maintainer: { processId: number; ownsTables: boolean } | null;
  failingTasks: FailingTask[];
  /** How long apps have run since the last round of maintenance, to ten seconds. Null if none runs. */
  unmaintainedMs: number | null;
}

/** The facts, and what they mean. */
export interface DatabaseReport extends DatabaseFacts {
  /** The worst finding's level, or `ok` if none is above `info`. */
  level: 'ok' | 'warning' | 'critical';
  /** The worst first. */
  findings: Finding[];
}

/** What `pgqueue.check()` says of one invariant. */
export interface BrokenInvariant {
  invariant: string;
  /** How many rows it gave. */
  cases: number;
  /** The first few. */
  examples: { jobId: string | null; detail: string }[];
  advice: string;
}
