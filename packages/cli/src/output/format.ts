import ms from 'ms';
import type { JobRecord } from '@pg-queue/queue';
import { safeLine } from './safe-text.js';

/** Lines with aligned columns. Those that hold numbers are aligned to the right. */
export function table(head: readonly string[], rows: readonly (string | number)[][]): string[] {
  const lines = [head, ...rows].map((row) =>
    row.map((cell) => (typeof cell === 'number' ? count(cell) : safeLine(cell))),
  );
  const widths = head.map((_, at) =>
    lines.reduce((w, row) => Math.max(w, row[at]?.length ?? 0), 0),
  );
  const pad = (cell: string, at: number): string =>
    cell[typeof rows[0]?.[at] === 'number' ? 'padStart' : 'padEnd'](widths[at] ?? 0);
  return lines.map((row) => row.map(pad).join('  ').trimEnd());
}

export function count(value: number): string {
  return value.toLocaleString('en-US');
}

export function jobCount(value: number): string {
  return `${count(value)} ${value === 1 ? 'job' : 'jobs'}`;
}

export function attemptsOf({ attempt, maxAttempts }: JobRecord): string {
  return maxAttempts === null ? String(attempt) : `${attempt}/${maxAttempts}`;
}

export function span(milliseconds: number | null): string {
  return milliseconds === null ? 'unknown' : ms(milliseconds);
}

export function megabytes(bytes: number): string {
  return `${(bytes / 2 ** 20).toFixed(1)} MiB`;
}
