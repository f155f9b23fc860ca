import { slowName } from '../rows/slow-disk.js';

/** The README's lines: a row's first, under a shorter name. */
export const HEADLINES: Record<string, string> = {
  drain: 'Drain no-op jobs',
  'enqueue-many': 'Enqueue in bulk',
  enqueue: 'Single enqueues from 32 callers',
  transaction: 'Transactions that insert and enqueue',
  latency: 'From an enqueue to its handler, idle',
  everyday: 'Postgres CPU for a job, at 200 a second',
  snapshot: 'Drain under an old snapshot, with `keepFor: 0`',
  'payload-10kb': 'Drain payloads of 10 KB, with `keepFor: 0`',
};

export function isHeadline(row: string): boolean {
  return Object.keys(HEADLINES).some((name) => row === name || row === slowName(name));
}
