// Controls move the cursor or command the terminal; the others reorder or break a line.
const UNSAFE = /[\p{Cc}\p{Bidi_Control}\p{Zl}\p{Zp}]/gu;

/** One line that a terminal only displays. The escapes are JSON's, so JSON keeps its meaning. */
export function safeLine(text: string): string {
  return text.replace(UNSAFE, (mark) => `\\u${mark.charCodeAt(0).toString(16).padStart(4, '0')}`);
}

/** For messages that may repeat an argument, such as a URL given in the wrong place. */
export function withoutCredentials(text: string): string {
  return text.replace(/:\/\/.*@/g, '://***@').replace(/(password=)[^&\s]+/gi, '$1***');
}

/** The start of a text, in whole characters. */
export function clip(text: string, length: number): string {
  const characters = Array.from(text.slice(0, 2 * length + 1));
  return characters.length > length ? `${characters.slice(0, length - 1).join('')}…` : text;
}

import ms from 'ms';
import type { JobRecord } from '@pg-queue/queue';

/** Lines with aligned columns, or `none` if there are no rows. Numbers are aligned to the right. */
export function table(
  head: readonly string[],
  rows: readonly (string | number)[][],
  none = '',
): string[] {
  if (rows.length === 0) return [none];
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

/** These lines after a blank one, if there are any. */
export function paragraph(...lines: (string | false | null | undefined)[]): string[] {
  const shown = lines.filter((line) => typeof line === 'string');
  return shown.length > 0 ? ['', ...shown] : [];
}

/** The notes that apply, as one cell. */
export function notes(...all: unknown[]): string {
  return all.filter(Boolean).join(', ');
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
