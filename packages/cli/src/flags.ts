import { type Command, InvalidArgumentError } from 'commander';
import type { JobFilter } from '@pg-queue/queue';

/** The flags that `withFilters` adds. */
export type FilterFlags = Pick<JobFilter, 'kind' | 'group' | 'tag' | 'text' | 'error'>;

export function wholeNumber(text: string): number {
  if (/^-?\d+$/.test(text)) return Number(text);
  throw new InvalidArgumentError('It must be a whole number.');
}

/** In code a bare number is milliseconds, but nobody who types `--for 30` means that. */
export function withUnit(text: string): string {
  if (!(Number(text) > 0)) return text;
  throw new InvalidArgumentError(`It needs a unit, such as ${text}s or ${text}m.`);
}

export function withFilters(command: Command): Command {
  return command
    .option('--kind <kind>', 'only jobs of this kind')
    .option('--group <group>', 'only jobs of this group')
    .option('--tag <tag>', 'only jobs with this tag')
    .option('--text <text>', 'only jobs with this in their payload, meta or last error')
    .option('--error <text>', 'only jobs with this in their last error, its code or its causes');
}
