import { SLOW_PEERS } from '../sides/catalog.js';
import type { Disk } from '../trial/disk.js';
import { drain, type DrainPlan, type Timeline } from '../trial/drain.js';
import type { Trial } from '../trial/trial.js';

/** What one run measured, by name. */
export type Figures = Record<string, number | Timeline>;
export type Run = (trial: Trial) => Promise<Figures>;

/** A line of a table: one of our figures, what it is compared with, and its target. */
export interface Line {
  work: string;
  figure: string;
  unit: string;
  /** `ours` by default. */
  side?: string;
  /** The best of these sides is the base of the ratio. */
  against?: string[];
  /** Where those sides' figures are, if not in this row. */
  inRow?: string;
  /** The figure that picks the best of them, if not `figure`. */
  bestBy?: string;
  /** The target: of the ratio where there is one, else of the figure. */
  atLeast?: number;
  atMost?: number;
}

export interface Row {
  name: string;
  /** The most rounds, 3 by default. The row ends sooner if its rounds agree. */
  rounds?: number;
  /** `own` by default. */
  disk?: Disk;
  /** By side. The names of our own variants start with `ours`. */
  runs: Record<string, Run>;
  lines: Line[];
}

/** More is better for rates; less is better for every other figure. */
export const RATE = 'rate';
export const JOBS_PER_SECOND = { figure: RATE, unit: 'jobs/s' };
/** Compares a rate with our plain drain. */
export const OF_PLAIN_DRAIN = { ...JOBS_PER_SECOND, against: ['ours'], inRow: 'drain' };

export function onEach(sides: string[], run: Run): Record<string, Run> {
  return Object.fromEntries(sides.map((side) => [side, run]));
}

/**
 * A drain of `count` jobs at full scale. The `windowed` sides get 100,000 at most, and are timed
 * for three seconds. Any other side is stopped after a second for each 10,000 jobs, and 20 at least.
 */
export function draining(
  plan: DrainPlan & { windowed?: string[]; holdSnapshot?: boolean; feature?: 'ordering' | 'codec' },
): Run {
  return (trial) => {
    const windowed = (plan.windowed ?? SLOW_PEERS).includes(trial.side);
    trial.setup.feature = plan.feature;
    return drain(trial, {
      ...plan,
      count: trial.scaled(windowed ? Math.min(plan.count, 100_000) : plan.count),
      behind: plan.behind && { ...plan.behind, count: trial.scaled(plan.behind.count) },
      windowMs: windowed ? trial.scaled(3000, 500) : Math.max(20_000, plan.count / 10),
      before: plan.holdSnapshot ? () => trial.holdSnapshot() : undefined,
    });
  };
}
