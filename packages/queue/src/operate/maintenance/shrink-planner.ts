import { type IndexSize, type TableSize, wastedBytes } from '../health/database-report.js';
import type { Round, TableCounters, Tuning } from './round.js';

/** Something to do to a table or an index. */
export interface ShrinkTask {
  action: 'vacuum' | 'truncate' | 'rebuild' | 'drop';
  relation: string;
}

/** Room kept for each row inserted between two measurements: space in use is not waste. */
const RESERVE_BYTES = { table: 400, index: 40 };

const isLeftover = (index: IndexSize): boolean =>
  !index.valid && /_cc(new|old)\d*$/.test(index.name);

/** In Postgres 14.0 to 14.3, a concurrent rebuild can silently leave rows out of the index. */
const rebuildsSafely = (serverVersion: number): boolean => serverVersion >= 140004;

/** Decides how to give back the space that a backlog or a held horizon has left behind. */
export class ShrinkPlanner {
  private measuredAt?: number;
  private counters: readonly TableCounters[] = [];
  private tasks: ShrinkTask[] = [];
  /** The horizon must pass this first: a rebuild would wait for older snapshots, and copy their rows. */
  private plannedXid = 0;
  private readonly tried = new Map<string, { at: number; bytes?: number }>();
  private sizes = new Map<string, number>();

  constructor(private readonly tuning: Tuning) {}

  /** Whether it is time to measure. The first round only starts the count of inserts. */
  wantsSizes(round: Round, now: number): boolean {
    if (this.measuredAt === undefined) this.startCounting(round, now);
    const isBusy = this.tasks.length > 0 && round.horizon >= this.plannedXid;
    return !isBusy && now - (this.measuredAt ?? now) >= this.tuning.measureMs;
  }

  plan(tables: readonly TableSize[], round: Round, now: number): void {
    const { wastedBytes: least, manyDeadRows, retryMs } = this.tuning;
    const tasks: ShrinkTask[] = [];
    for (const { name, live, inserted, deleted, isOwned } of round.tables) {
      const table = tables.find((measured) => measured.name === name);
      const before = this.counters.find((counted) => counted.name === name);
      if (!table || !before) continue;
      const traffic = Math.max(0, inserted - before.inserted);
      // A backlog that is still draining fast would be slowed, and would leave more waste anyway.
      if (live > 0 && deleted - before.deleted - traffic >= manyDeadRows) continue;
      // Each interrupted rebuild would add another leftover that this role cannot drop.
      const indexes = isOwned || !table.indexes.some(isLeftover) ? table.indexes : [];
      for (const index of indexes) {
        const isBloated = index.valid && wastedBytes(index, traffic * RESERVE_BYTES.index) >= least;
        if (isLeftover(index)) tasks.unshift({ action: 'drop', relation: index.name });
        else if (isBloated && index.rebuildable && rebuildsSafely(round.serverVersion)) {
          tasks.push({ action: 'rebuild', relation: index.name });
        }
      }
      if (wastedBytes(table, traffic * RESERVE_BYTES.table) >= least) {
        tasks.push({ action: 'truncate', relation: name });
      }
    }

    const relations = tables.flatMap((table) => [table, ...table.indexes]);
    this.sizes = new Map(relations.map(({ name, bytes }) => [name, bytes]));
    // One that has shrunk or gone since its last task starts afresh.
    for (const [name, { at, bytes = 0 }] of this.tried) {
      if (now - at >= retryMs || (this.sizes.get(name) ?? -1) < bytes) this.tried.delete(name);
    }
    this.tasks = tasks.filter(({ relation }) => !this.tried.has(relation));
    this.plannedXid = round.nextXid;
    this.startCounting(round, now);
  }

  next({ horizon }: Round, now: number): ShrinkTask | undefined {
    const task = horizon >= this.plannedXid ? this.tasks.shift() : undefined;
    if (task) this.tried.set(task.relation, { at: now, bytes: this.sizes.get(task.relation) });
    return task;
  }

  private startCounting({ tables }: Round, now: number): void {
    this.counters = tables;
    this.measuredAt = now;
  }
}
