import { type Command, CommanderError, InvalidArgumentError } from 'commander';
import { parseJson, PgQueueError, type PgQueueErrorCode } from '@pg-queue/common';
import {
  describeJobRef,
  type JobDetails,
  type JobFilter,
  type JobRef,
  type QueueAdmin,
  roundedNumbers,
} from '@pg-queue/queue';

/** What the process exits with, when not with 0. */
export const EXIT = { failed: 1, badInput: 2, unhealthy: 3, interrupted: 130 };

const BAD_INPUT: readonly PgQueueErrorCode[] = [
  'INVALID_NAME',
  'INVALID_OPTION',
  'INVALID_PAYLOAD',
  'PAYLOAD_TOO_LARGE',
];

export function exitCodeFor(error: unknown): number {
  if (error instanceof CommanderError) return error.exitCode === 0 ? 0 : EXIT.badInput;
  const isBadInput = error instanceof PgQueueError && BAD_INPUT.includes(error.code);
  return isBadInput ? EXIT.badInput : EXIT.failed;
}

/** The error for arguments that make no sense together. */
export function badUsage(message: string): PgQueueError {
  return new PgQueueError('INVALID_OPTION', message);
}

export function wrongState(message: string): PgQueueError {
  return new PgQueueError('INVALID_STATE', message);
}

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

export function withStamp(command: Command, shownBy: string): Command {
  return command.option(
    '--stamp <stamp>',
    `refuse if it has changed since "${shownBy}" showed this stamp`,
  );
}

export function withFilters(command: Command): Command {
  return command
    .option('--kind <kind>', 'only jobs of this kind')
    .option('--group <group>', 'only jobs of this group')
    .option('--tag <tag>', 'only jobs with this tag')
    .option('--text <text>', 'only jobs with this in their payload, meta or last error')
    .option('--error <text>', 'only jobs with this in their last error, its code or its causes');
}

/** Parses JSON as a handler would get it. An error gives the place, and quotes no values. */
export function parseInput(text: string, subject: string, advice = ''): unknown {
  try {
    return parseJson(text);
  } catch {
    throw new PgQueueError(
      'INVALID_PAYLOAD',
      `${subject} is not valid JSON${placeIn(text)}.${advice}`,
    );
  }
}

/** A payload is stored with the digits that it was given, or refused. */
export function parsePayload(text: string, subject = 'The payload', advice?: string): unknown {
  const payload = parseInput(text, subject, advice);
  // A number can lose digits only if it has over 15, or an exponent. Most lines of a file have neither.
  const rounded = /[\d.]{16}|\de/i.test(text) ? roundedNumbers(text) : [];
  if (rounded.every((number) => typeof parseJson(number) === 'string')) return payload;
  throw new PgQueueError(
    'INVALID_PAYLOAD',
    'A number in the payload would lose digits. Put it in quotes.',
  );
}

/** `parseJson` puts long numbers in quotes first, so its own error may point too far. */
function placeIn(text: string): string {
  try {
    JSON.parse(text);
  } catch (error) {
    const position = /at position (\d+)/.exec((error as Error).message)?.[1];
    if (position) return ` at character ${Number(position) + 1}`;
  }
  return '';
}

/** The flags that name a job by its unique key. */
export interface KeyFlags {
  queue?: string;
  key?: string;
  group?: string;
}

export function withKey(command: Command): Command {
  return command
    .option('--queue <queue>', 'the queue of --key')
    .option('--key <key>', 'the job with this unique key, in place of an id')
    .option('--group <group>', 'the group of --key');
}

/** The jobs that a command names: by their ids, or one by its key. */
export function namedJobs(ids: readonly string[], flags: KeyFlags): readonly JobRef[] {
  const { queue, key, group, ...others } = flags;
  if (ids.length > 0 && Object.keys(flags).length === 0) return ids;
  if (
    ids.length === 0 &&
    queue !== undefined &&
    key !== undefined &&
    Object.keys(others).length === 0
  ) {
    return [{ queue, key, group }];
  }
  throw badUsage('Give either a job id, or --queue and --key with any --group.');
}

export async function findJob(admin: QueueAdmin, job: JobRef): Promise<JobDetails> {
  const found = await admin.getJob(job);
  if (found) return found;
  const lacksGroup = typeof job !== 'string' && job.group === undefined;
  const advice = lacksGroup ? ' A job in a group is found only with its --group.' : '';
  throw new PgQueueError(
    'JOB_NOT_FOUND',
    `There is no ${describeJobRef(job)}, or it is no longer kept.${advice}`,
  );
}
