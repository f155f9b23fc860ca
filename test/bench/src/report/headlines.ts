import { JOBS_PER_SECOND, RATE, type Line } from '../rows/row.js';
import { slowName } from '../rows/slow-disk.js';
import {
  PG_BOSS,
  GENERIC_GRAPHILE,
  UNTUNED_PRODUCERS,
  REDIS,
  SLOW_PEERS,
  TUNED_GRAPHILE,
} from '../sides/catalog.js';
import type { Results } from './results.js';
import { formatNumber, medianOf, rank } from './verdict.js';

/** A line of the README: our figure in a row, beside the best peer of each kind. */
interface Headline extends Pick<Line, 'work' | 'figure' | 'unit' | 'side'> {
  row: string;
  untuned: string[];
  tuned: string[];
}

const WORKERS = {
  untuned: [...SLOW_PEERS, REDIS],
  tuned: [...TUNED_GRAPHILE, GENERIC_GRAPHILE, ...PG_BOSS],
};
const PRODUCERS = { untuned: [...UNTUNED_PRODUCERS, REDIS], tuned: [GENERIC_GRAPHILE] };
const DRAIN = { ...JOBS_PER_SECOND, ...WORKERS };

/** Our default options come first. */
const HEADLINES: Headline[] = [
  {
    row: 'drain',
    work: 'Drain 200,000 no-op jobs, archiving them',
    ...DRAIN,
    side: 'ours-archive',
  },
  { row: 'enqueue-many', work: 'Enqueue in bulk', ...JOBS_PER_SECOND, ...PRODUCERS },
  { row: 'enqueue', work: 'Single enqueues from 32 callers', ...JOBS_PER_SECOND, ...PRODUCERS },
  {
    row: 'transaction',
    work: 'Transactions that insert and enqueue',
    figure: RATE,
    unit: 'commits/s',
    ...PRODUCERS,
  },
  {
    row: 'latency',
    work: 'From an enqueue to its handler, idle',
    figure: 'median',
    unit: 'ms',
    ...WORKERS,
  },
  { row: 'drain', work: 'Drain with `keepFor: 0`', ...DRAIN },
  { row: 'snapshot', work: 'The same, 1,000,000 under an old snapshot', ...DRAIN },
  { row: 'payload-10kb', work: 'The same, 20,000 payloads of 10 KB', ...DRAIN },
];

const PEER_NAMES: [start: string, name: string][] = [
  ['graphile', 'graphile-worker'],
  ['pg-boss', 'pg-boss'],
  ['bullmq-pg', 'BullMQ on Postgres'],
  [REDIS, 'BullMQ on Redis'],
];

/** The comparisons that the README makes with a row's figures, on either disk. */
export function headlinesOf(rowName: string): Line[] {
  return HEADLINES.filter(({ row }) => rowName === row || rowName === slowName(row)).flatMap(
    ({ untuned, tuned, ...line }) => [untuned, tuned].map((against) => ({ ...line, against })),
  );
}

/** The README's cells for the rows that were measured. `nameOf` gives a row's name on one disk. */
export function headlineCells(results: Results, nameOf: (row: string) => string): string[][] {
  return HEADLINES.flatMap(({ row, work, figure, unit, side = 'ours', untuned, tuned }) => {
    const result = results[nameOf(row)];
    const ours = medianOf(result, side, figure);
    if (ours === undefined) return [];
    const peers = [untuned, tuned].map((sides) => {
      const [best] = rank(result, sides, figure);
      if (!best) return '';
      const [, name] = PEER_NAMES.find(([start]) => best.startsWith(start))!;
      return `${formatNumber(medianOf(result, best, figure)!)} (${name})`;
    });
    return [[work, `${formatNumber(ours)} ${unit}`, ...peers]];
  });
}
