import type { Round, TableCounters, Tuning } from './round.js';

interface TableState {
  /** The counters that the next ones are compared with, and when they were read. */
  seen: TableCounters;
  seenAt: number;
  isDraining: boolean;
  /** Since when it has had more than a few dead rows. */
  untidySince?: number;
  /** When it came to need a vacuum, and the transaction id that the horizon must pass first. */
  due?: { at: number; xid: number };
  restUntil: number;
  vacuumedAt: string | null;
  /** Until then, counters with that same `vacuumedAt` are from before our last vacuum. */
  staleUntil: number;
}

/** A vacuum is followed by a rest of this many times its length. */
const REST_FACTOR = 4;

/**
 * Decides which table to vacuum. Autovacuum looks once a minute, by when a busy queue has left
 * millions of dead rows. A vacuum waits while it could not remove them, and while a backlog drains:
 * it would slow the workers then, to free space that nothing is asking for.
 */
export class VacuumPlanner {
  private readonly states = new Map<string, TableState>();

  constructor(private readonly tuning: Tuning) {}

  /** Takes in a round's counters, and says whether a table has just become due. */
  observe({ tables, nextXid }: Round, now: number): boolean {
    let becameDue = false;
    for (const table of tables) {
      const state = this.track(table, now);
      // Postgres 14 shows a vacuum late, and the rows that it removed would call for another.
      if (table.vacuumedAt === state.vacuumedAt && now < state.staleUntil) continue;
      state.vacuumedAt = table.vacuumedAt;
      state.staleUntil = 0;
      const excess = table.dead - table.live / 5;
      state.untidySince = excess < this.tuning.fewDeadRows ? undefined : (state.untidySince ?? now);
      const isNeglected = now - (state.untidySince ?? Infinity) >= this.tuning.autovacuumGraceMs;
      if (excess < this.tuning.manyDeadRows && !isNeglected) state.due = undefined;
      else if (!state.due) {
        state.due = { at: now, xid: nextXid };
        becameDue = true;
      }
    }
    return becameDue;
  }

  /** The table that has waited longest, of those that are worth a vacuum now. */
  next({ horizon }: Round, now: number): string | undefined {
    const ready = [...this.states].flatMap(([name, { due, isDraining, restUntil }]) => {
      if (!due || due.at === now || horizon < due.xid || now < restUntil) return [];
      return isDraining && now - due.at < this.tuning.drainGraceMs ? [] : { name, at: due.at };
    });
    return ready.sort((a, b) => a.at - b.at)[0]?.name;
  }

  vacuumed(name: string, startedAt: number, now: number, succeeded: boolean): void {
    const state = this.states.get(name);
    if (!state) return;
    const { roundMs, measureMs } = this.tuning;
    state.due = state.untidySince = undefined;
    // One that was skipped for a lock never shows.
    state.staleUntil = now + measureMs;
    state.restUntil =
      now + Math.max(REST_FACTOR * (now - startedAt), succeeded ? roundMs : measureMs);
  }

  private track(table: TableCounters, now: number): TableState {
    const state = this.states.get(table.name) ?? {
      seen: table,
      seenAt: now,
      isDraining: false,
      restUntil: 0,
      vacuumedAt: null,
      staleUntil: 0,
    };
    this.states.set(table.name, state);
    const deleted = table.deleted - state.seen.deleted;
    const inserted = table.inserted - state.seen.inserted;
    // Backends report their counters at different times, so a shorter period would show only part
    // of the work.
    if (now - state.seenAt >= this.tuning.roundMs) {
      state.isDraining = table.live > 0 && deleted > 10 * inserted;
      state.seen = table;
      state.seenAt = now;
    }
    return state;
  }
}
