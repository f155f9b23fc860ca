import { now } from './measure.js';
import type { RowResult } from './report/results.js';
import { formatNumber } from './report/verdict.js';
import { isInContention } from './rounds.js';
import type { Figures, Row } from './rows/row.js';
import { libraryOf } from './sides/catalog.js';
import type { Server } from './trial/server.js';
import { TooFewJobs, Trial } from './trial/trial.js';

export interface RunOptions {
  sides?: string[];
  allPeers?: boolean;
  scale: number;
  profile?: boolean;
}

/** A side that hangs must not hold up the others. */
const LONGEST_RUN_MS = 180_000;
/** The most times that a backlog is multiplied, for a side that ends it too soon. */
const MOST_STRETCH = 8;
/** What each side's backlog has had to be multiplied by, so that later rounds start with enough. */
const stretches = new Map<string, number>();

export function secondsSince(startedAt: number): number {
  return Math.round((now() - startedAt) / 100) / 10;
}

/** Rejects also if `work` hangs, or if an error escapes it, as a lost connection's does. */
function contained<T>(work: () => Promise<T>): Promise<T> {
  const { promise, resolve, reject } = Promise.withResolvers<T>();
  const timer = setTimeout(() => reject(new Error('It did not end in time.')), LONGEST_RUN_MS);
  // It stays until the next run's, since what a failed run has left behind may still throw.
  process.removeAllListeners('uncaughtException').on('uncaughtException', reject);
  work().then(resolve, reject);
  return promise.finally(() => clearTimeout(timer));
}

async function runSide(
  server: Server,
  row: Row,
  side: string,
  { scale, profile }: RunOptions,
): Promise<Figures> {
  const name = `${row.name}-${side}`;
  for (let stretch = stretches.get(name) ?? 1; ; stretches.set(name, (stretch *= 2))) {
    const profiled = profile && libraryOf(side) === 'ours';
    const trial = new Trial(server, { side, scale, stretch, profile: profiled ? name : undefined });
    try {
      return await contained(() => row.runs[side]!(trial));
    } catch (error) {
      if (!(error instanceof TooFewJobs) || stretch >= MOST_STRETCH) throw error;
      console.log(`  ${side} ended too soon, and gets twice the jobs`);
    } finally {
      await contained(() => trial.close());
    }
  }
}

/** Runs each of a row's sides once, and adds its figures or its failure to `result`. */
export async function runRound(
  server: Promise<Server>,
  row: Row,
  options: RunOptions,
  result: RowResult,
): Promise<void> {
  const roundStartedAt = now();
  const sides = Object.keys(row.runs).filter(
    (side) =>
      options.sides?.includes(side) ??
      ((options.allPeers || !row.farBehind?.includes(side)) &&
        (libraryOf(side) === 'ours' || isInContention(side, row.lines, result))),
  );
  for (const side of sides) {
    const startedAt = now();
    try {
      const figures = Object.entries(await runSide(await server, row, side, options));
      const recorded = (result.sides[side] ??= {});
      for (const [name, value] of figures) (recorded[name] ??= []).push(+value.toPrecision(5));
      const printed = figures.map(([name, value]) => `${name} ${formatNumber(value)}`);
      console.log(`  ${side.padEnd(20)} ${printed.join(', ')} (${secondsSince(startedAt)} s)`);
    } catch (error) {
      console.error(`  ${side} failed:`, error);
      result.failures.push(`${side}: ${String(error).split('\n')[0]}`);
    }
  }
  result.seconds += Math.round(secondsSince(roundStartedAt));
}
