import { messageOf, PgQueueError } from '@pg-queue/common';
import { safeLine, withoutCredentials } from './safe-text.js';

const REDRAW_MS = 100;
/** In a log each report stays, so they are rarer. */
const LOG_EVERY_MS = 2000;
const ERASE_LINE = '\r\x1b[K';

/** All that commands print goes through here: data to stdout, the rest to stderr. */
export class Output {
  private progressAt?: number;
  private isProgressShown = false;

  constructor(private readonly wantsJson: () => boolean) {}

  /** A command's result: `value` with `--json`, and otherwise `lines`. */
  data(value: unknown, lines: readonly string[]): void {
    const shown = this.wantsJson() ? JSON.stringify(value, null, 2).split('\n') : lines;
    this.write(process.stdout, shown);
  }

  note(...lines: string[]): void {
    this.write(process.stderr, lines.map(withoutCredentials));
  }

  error(error: unknown): void {
    const code = error instanceof PgQueueError ? ` ${error.code}` : '';
    this.note(`error${code}: ${messageOf(error)}`);
  }

  /** Says how far long work has got. Quick work prints nothing. */
  progress(text: string): void {
    const { isTTY } = process.stderr;
    const now = performance.now();
    if (now - (this.progressAt ??= now) < (isTTY ? REDRAW_MS : LOG_EVERY_MS)) return;
    this.progressAt = now;
    this.isProgressShown = isTTY;
    process.stderr.write(isTTY ? ERASE_LINE + safeLine(text) : `${safeLine(text)}\n`);
  }

  private write(stream: NodeJS.WriteStream, lines: readonly string[]): void {
    if (this.isProgressShown) process.stderr.write(ERASE_LINE);
    this.isProgressShown = false;
    stream.write(lines.map((line) => `${safeLine(line)}\n`).join(''));
  }
}
