import pg, { type Pool } from 'pg';
import { type Executor, type Logger, Loop, messageOf, RetryLog } from '@pg-queue/common';
import type { QueueDatabase } from '../../store/calls/queue-database.js';
import {
  LOCK_NOT_AVAILABLE,
  sqlStateOf,
  statementError,
} from '../../store/pool/database-errors.js';
import { tableSizes } from '../health/calls.js';
import { maintain, noteTask } from './calls.js';
import { runLongCommand, WaitedTooLong } from './long-command.js';
import { type Round, type Tuning, TUNING } from './round.js';
import { ShrinkPlanner, type ShrinkTask } from './shrink-planner.js';
import { VacuumPlanner } from './vacuum-planner.js';

interface MaintenanceDependencies {
  database: QueueDatabase;
  /** The listener connection. */
  connection: Executor;
  lease: { term?: { processId: number } };
  host: { logger: Logger; pool(): Pool | undefined };
}

const COMMANDS: Record<ShrinkTask['action'], string> = {
  vacuum: 'vacuum (skip_locked, truncate false, parallel 0)',
  // Postgres takes the lock for this only when it is free, and drops it when anyone wants it.
  truncate: 'vacuum (skip_locked, truncate true, parallel 0)',
  rebuild: 'reindex index concurrently',
  drop: 'drop index concurrently if exists',
};

/** Reading from the front passes every dead index entry, so it gets this share of the time. */
const SWEEP_SHARE = 1 / 20;
/** Long enough for the statements that were running at the last round to end. */
const FOLLOW_UP_MS = 100;

/**
 * Keeps the schema small. Every process asks each round whether it is the maintainer; the one that
 * is prunes what has expired, and does at most one vacuum or shrink. It uses one pooled connection
 * at a time.
 */
export class Maintenance extends Loop {
  private readonly tuning: Tuning;
  private readonly stopping = new AbortController();
  private readonly pruningFailures: RetryLog;
  private planners?: { vacuum: VacuumPlanner; shrink: ShrinkPlanner };
  private cursors: object | null = null;
  private sweepAt = 0;

  constructor(
    private readonly deps: MaintenanceDependencies,
    overrides: Partial<Tuning> = {},
  ) {
    const tuning = { ...TUNING, ...overrides };
    super({
      name: 'Maintenance',
      logger: deps.host.logger,
      retryMs: tuning.roundMs,
      // A task takes as long as its table is large, and has a watchdog of its own.
      longestRoundMs: 6 * 3_600_000,
      run: () => this.maintain(),
    });
    this.tuning = tuning;
    this.pruningFailures = new RetryLog('Pruning', deps.host.logger);
  }

  /** Cancels the task under way, if any. */
  override stop(): Promise<void> {
    this.stopping.abort();
    return super.stop();
  }

  private async maintain(): Promise<number> {
    const { tuning } = this;
    const round = await this.prune();
    if (!round) {
      this.planners = undefined;
      return tuning.roundMs;
    }
    const waitMs = round.more ? 0 : tuning.roundMs;
    const pool = this.deps.host.pool();
    // A task on a pool of one would stop the whole app for its length.
    if (!pool || pool.options.max < 2 || round.tables.length === 0) return waitMs;

    this.planners ??= { vacuum: new VacuumPlanner(tuning), shrink: new ShrinkPlanner(tuning) };
    const { vacuum, shrink } = this.planners;
    const now = performance.now();
    const becameDue = vacuum.observe(round, now);
    const table = vacuum.next(round, now);
    if (table) {
      const succeeded = await this.perform({ action: 'vacuum', relation: table }, pool);
      vacuum.vacuumed(table, now, performance.now(), succeeded);
    } else if (shrink.wantsSizes(round, now)) {
      const sizes = await this.deps.database.call(tableSizes, {});
      shrink.plan(sizes, round, now);
    } else {
      const task = shrink.next(round, now);
      if (task) await this.perform(task, pool);
    }
    return becameDue ? Math.min(waitMs, FOLLOW_UP_MS) : waitMs;
  }

  /** Gives null unless this process is the maintainer. */
  private async prune(): Promise<Round | null> {
    const { database } = this.deps;
    const { term } = this.deps.lease;
    if (!term) return null;
    const startedAt = performance.now();
    // A sweep finds new queues, and rows that committed or were unlocked behind a cursor.
    const cursors = startedAt < this.sweepAt ? this.cursors : null;
    const round = await database.call(maintain, { process: term.processId, cursors });
    if (cursors === null) this.sweepAt = startedAt + (performance.now() - startedAt) / SWEEP_SHARE;
    this.cursors = round && (JSON.parse(round.cursors) as object);
    if (round?.errors.length) this.pruningFailures.failed(round.errors.join('; '));
    else if (round) this.pruningFailures.succeeded();
    return round;
  }

  private async perform({ action, relation }: ShrinkTask, pool: Pool): Promise<boolean> {
    const { database, connection, host } = this.deps;
    const { signal } = this.stopping;
    const sql = `${COMMANDS[action]} "${database.schema}".${pg.escapeIdentifier(relation)}`;
    const note = (failed: boolean, sqlState?: string): Promise<unknown> =>
      database
        .call(noteTask, { task: `${action} ${relation}`, failed, sqlState: sqlState ?? null })
        .catch(() => undefined);
    try {
      const { patienceMs } = this.tuning;
      await runLongCommand(sql, { database, pool, connection, patienceMs, signal });
      await note(false);
      return true;
    } catch (error) {
      if (signal.aborted) return false;
      host.logger.warn(`"${sql}" stopped and will be retried: ${messageOf(error)}.`);
      await note(
        true,
        error instanceof WaitedTooLong ? LOCK_NOT_AVAILABLE : sqlStateOf(statementError(error)),
      );
      return false;
    }
  }
}
