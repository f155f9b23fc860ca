import { SLOW_PEERS, type Library } from '../sides/catalog.js';
import type { Disk } from '../trial/disk.js';
import { drain, type DrainPlan } from '../trial/drain.js';
import type { Trial } from '../trial/trial.js';

/** What one run measured, by name. */
export type Figures = Record<string, number>;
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
  /** The target is of our figure less the base. */
  asDifference?: boolean;
  /** The target is a share of the ratio that this line has in another row. */
  ofRatioIn?: string;
  /** The ratio comes from sharing statements and commits among calls, which the peer does not do. */
  batched?: boolean;
}

export interface Row {
  name: string;
  /** One by default, which is enough to show that something has become far slower. */
  rounds?: number;
  /** `own` by default. */
  disk?: Disk;
  /** By side. The names of our own variants start with `ours`. */
  runs: Record<string, Run>;
  /** Sides that always reach far less than the best, and so run only with `--all-peers`. */
  farBehind?: string[];
  lines: Line[];
}

/** More is better for rates; less is better for every other figure. */
export const RATE = 'rate';
export const JOBS_PER_SECOND = { figure: RATE, unit: 'jobs/s' };
/** Compares a rate with our plain drain, which keeps no archive. */
export const OF_PLAIN_DRAIN = { ...JOBS_PER_SECOND, against: ['ours'], inRow: 'drain' };

export function onEach(sides: string[], run: Run): Record<string, Run> {
  return Object.fromEntries(sides.map((side) => [side, run]));
}

/** Enough for our plain drain. Rows that take this same backlog fill it only once. */
export const BACKLOG = 1_000_000;
const PEERS_BACKLOGS: Partial<Record<Library, number>> = { graphile: 500_000, 'pg-boss': 250_000 };

/** Enough for the plain drain of the trial's peer. */
export function peersBacklog({ side, library }: Trial): number {
  return SLOW_PEERS.includes(side) ? 30_000 : (PEERS_BACKLOGS[library] ?? 160_000);
}

export interface Plan extends Partial<DrainPlan> {
  /** A peer's backlog, where it differs from that of its plain drain. `count` is ours. */
  peersCount?: number;
  holdSnapshot?: boolean;
  feature?: 'ordering' | 'codec';
}

/** A drain, with its counts and times given at full scale. */
export function draining(plan: Plan = {}): Run {
  return (trial) => {
    trial.setup.feature = plan.feature;
    return drain(trial, {
      ...plan,
      count: trial.enough(plan.count ?? BACKLOG, plan.peersCount ?? peersBacklog(trial)),
      behind: plan.behind && { ...plan.behind, count: trial.scaled(plan.behind.count) },
      windowMs: plan.windowMs && trial.scaled(plan.windowMs),
      before: plan.holdSnapshot ? () => trial.holdSnapshot() : undefined,
    });
  };
}
