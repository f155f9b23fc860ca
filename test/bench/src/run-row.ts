import { now } from './measure.js';
import { headlinesOf } from './report/headlines.js';
import type { RowResult } from './report/results.js';
import { formatNumber } from './report/verdict.js';
import { IN_CONTENTION, isNearBest, roundsAgree, WORTH_RUNNING } from './rounds.js';
import type { Figures, Row } from './rows/row.js';
import { libraryOf } from './sides/catalog.js';
import type { Server } from './trial/server.js';
import { Trial } from './trial/trial.js';

export interface RunOptions {
  sides?: string[];
  rounds?: number;
  scale: number;
  profile?: boolean;
}

export function secondsSince(startedAt: number): string {
  return `${((now() - startedAt) / 1000).toFixed(1)} s`;
}

function record(result: RowResult, side: string, figures: Figures, keepTimeline: boolean): string {
  const entry = (result.sides[side] ??= { figures: {} });
  const printed: string[] = [];
  for (const [name, value] of Object.entries(figures)) {
    if (typeof value !== 'number') {
      if (keepTimeline) entry.timeline = value.map(([at, calls]) => [Number(at.toFixed(2)), calls]);
    } else if (Number.isFinite(value)) {
      (entry.figures[name] ??= []).push(Number(value.toPrecision(5)));
      printed.push(`${name} ${formatNumber(value)}`);
    }
  }
  return printed.join(', ');
}

/**
 * Runs a row's sides in turn, round after round, so that a drifting machine affects all alike.
 * A peer that was far behind in `earlier`, a result from the same environment, keeps its figures.
 */
export async function runRow(
  server: Server,
  row: Row,
  options: RunOptions,
  earlier: RowResult = { sides: {} },
): Promise<RowResult> {
  const result: RowResult = { sides: {} };
  const lines = [...row.lines, ...headlinesOf(row.name)];
  const stays = (side: string, known: RowResult, share: number): boolean =>
    libraryOf(side) === 'ours' || isNearBest(side, lines, known, share);
  const chosen = Object.keys(row.runs).filter((side) => options.sides?.includes(side) ?? true);
  const farBehind = chosen.filter((side) => !stays(side, earlier, WORTH_RUNNING));
  let sides = chosen.filter((side) => !farBehind.includes(side));
  if (farBehind.length > 0) console.log(`  far behind, and not run: ${farBehind.join(', ')}`);

  const mostRounds = options.rounds ?? row.rounds ?? 3;
  const leastRounds = options.rounds ?? (mostRounds > 3 ? 3 : 2);
  for (let round = 1; round <= mostRounds; round++) {
    for (const side of sides) {
      const profiled = options.profile && libraryOf(side) === 'ours';
      const profile = profiled ? `${row.name}-${side}` : undefined;
      const trial = new Trial(server, { side, scale: options.scale, profile });
      const startedAt = now();
      const figures = await row.runs[side]!(trial).finally(() => trial.close());
      const printed = record(result, side, figures, row.name === 'snapshot');
      console.log(`  ${round} ${side.padEnd(14)} ${printed} (${secondsSince(startedAt)})`);
    }
    sides = sides.filter((side) => stays(side, result, IN_CONTENTION));
    if (round >= leastRounds && roundsAgree(sides, lines, result)) break;
  }
  for (const side of farBehind) result.sides[side] = earlier.sides[side]!;
  return result;
}
