import { messageOf, PgQueueError } from '@pg-queue/common';
import type { Destination, QueueInsights, QueueStats } from '@pg-queue/queue';
import { safeLine, withoutCredentials } from './format.js';

const REDRAW_MS = 100;
/** In a log each report stays, so they are rarer. */
const LOG_EVERY_MS = 2000;
const ERASE_LINE = '\r\x1b[K';

/** Where a command prints. */
export type Streams = Record<
  'stdout' | 'stderr',
  { write(text: string): unknown; isTTY?: boolean }
>;

/** All that commands print goes through here: data to stdout, the rest to stderr. */
export class Output {
  exitCode = 0;
  private progressAt?: number;
  private isProgressShown = false;

  constructor(
    readonly streams: Streams,
    private readonly wantsJson: () => boolean,
  ) {}

  /** A command's result: `value` with `--json`, and otherwise `lines`. */
  data(value: unknown, lines: readonly string[]): void {
    const shown = this.wantsJson() ? JSON.stringify(value, null, 2).split('\n') : lines;
    this.write(this.streams.stdout, shown);
  }

  note(...lines: string[]): void {
    this.write(this.streams.stderr, lines.map(withoutCredentials));
  }

  error(error: unknown): void {
    const code = error instanceof PgQueueError ? ` ${error.code}` : '';
    this.note(`error${code}: ${messageOf(error)}`);
  }

  /** Says how far long work has got. Quick work prints nothing. */
  progress(text: string): void {
    const { isTTY = false } = this.streams.stderr;
    const now = performance.now();
    if (now - (this.progressAt ??= now) < (isTTY ? REDRAW_MS : LOG_EVERY_MS)) return;
    this.progressAt = now;
    this.isProgressShown = isTTY;
    this.streams.stderr.write(isTTY ? ERASE_LINE + safeLine(text) : `${safeLine(text)}\n`);
  }

  private write(stream: Streams['stdout'], lines: readonly string[]): void {
    if (this.isProgressShown) this.streams.stderr.write(ERASE_LINE);
    this.isProgressShown = false;
    stream.write(lines.map((line) => `${safeLine(line)}\n`).join(''));
  }
}

/** Queues are not declared, so a mistyped name cannot be refused, only pointed out. */
export function warnIfUnused(stats: QueueStats, output: Output): void {
  const { queue, ready, scheduled, blocked, running, dead, served, paused } = stats;
  if (served || paused || ready + scheduled + blocked + running + dead > 0) return;
  output.note(`warning: "${queue}" has no jobs and no live handler. Is the name right?`);
}

/** For a command that is meant to start jobs. */
export async function warnIfStalled(
  jobs: Destination,
  insights: QueueInsights,
  output: Output,
): Promise<void> {
  const obstacle = await insights.obstacle(jobs);
  if (obstacle) output.note(`warning: Nothing will run in "${jobs.queue}": ${obstacle}.`);
}
