import { type Command, Option } from 'commander';
import { hasCode } from '@pg-queue/common';
import type { BulkOptions, JobFilter, QueueAdmin } from '@pg-queue/queue';
import { withDatabase } from '../../connect.js';
import { badUsage, EXIT } from '../../exit-codes.js';
import { type FilterFlags, withFilters } from '../../flags.js';
import { jobCount } from '../../output/format.js';
import type { Output } from '../../output/output.js';
import { warnIfUnused } from '../../output/unused-queue.js';
import { findJob } from './find-job.js';

type CancelFlags = FilterFlags & Pick<JobFilter, 'state'> & { queue?: string };

const DONE = { retry: 'Retried', cancel: 'Cancelled', delete: 'Deleted' };
const CANCELLABLE = ['ready', 'scheduled', 'blocked', 'running', 'dead'];

export function addChangeCommands(program: Command, output: Output): void {
  program
    .command('retry')
    .description('give dead or cancelled jobs fresh attempts, or run scheduled ones now')
    .argument('<ids...>')
    .action((ids: string[], _flags: object, command: Command) =>
      changeEach('retry', ids, command, output),
    );

  withFilters(program.command('cancel'))
    .description('cancel jobs by id, or all that match in one queue')
    .argument('[ids...]')
    .option('--queue <queue>', "cancel this queue's waiting and running jobs")
    .addOption(new Option('--state <state>', 'only jobs in this state').choices(CANCELLABLE))
    .action((ids: string[], flags: CancelFlags, command: Command) => {
      const { queue } = flags;
      if (ids.length > 0 && Object.keys(flags).length === 0) {
        return changeEach('cancel', ids, command, output);
      }
      if (ids.length > 0 || queue === undefined) {
        throw badUsage('Give either job ids, or --queue with any filters.');
      }
      return changeMany(DONE.cancel, queue, command, output, (admin, bulk) =>
        admin.cancelMany({ ...flags, queue, ...bulk }),
      );
    });

  program
    .command('delete')
    .description('delete jobs that are not running')
    .argument('<ids...>')
    .action((ids: string[], _flags: object, command: Command) =>
      changeEach('delete', ids, command, output),
    );

  withFilters(program.command('redrive'))
    .description("retry a queue's dead jobs, oldest first")
    .argument('<queue>')
    .action((queue: string, flags: FilterFlags, command: Command) =>
      changeMany(DONE.retry, queue, command, output, (admin, bulk) =>
        admin.redrive(queue, { ...flags, ...bulk }),
      ),
    );
}

/** A job that is unknown or refuses fails the command, but the others are still changed. */
async function changeEach(
  action: keyof typeof DONE,
  ids: readonly string[],
  command: Command,
  output: Output,
): Promise<void> {
  const results: { id: string; changed: boolean; error?: string }[] = [];
  const lines: string[] = [];
  try {
    await withDatabase(command, async ({ admin }) => {
      for (const id of ids) {
        try {
          const changed = await admin[action](id);
          if (changed) lines.push(`${DONE[action]} job ${id}.`);
          else lines.push(`Job ${id} is ${(await findJob(admin, id)).state}: nothing to do.`);
          results.push({ id, changed });
        } catch (error) {
          if (!hasCode(error, 'JOB_NOT_FOUND') && !hasCode(error, 'INVALID_STATE')) throw error;
          output.error(error);
          results.push({ id, changed: false, error: error.code });
          process.exitCode = EXIT.failed;
        }
        output.progress(`${results.length} of ${jobCount(ids.length)}…`);
      }
    });
  } finally {
    if (results.length > 0) output.data(results, lines);
  }
}

/** The work commits in chunks, so whatever ends it, this says how far it got. */
async function changeMany(
  done: string,
  queue: string,
  command: Command,
  output: Output,
  work: (admin: QueueAdmin, bulk: BulkOptions) => Promise<number>,
): Promise<void> {
  const interrupt = new AbortController();
  let changed = 0;
  const onProgress = (soFar: number): void =>
    output.progress(`${done} ${jobCount((changed = soFar))} so far…`);
  try {
    changed = await withDatabase(command, async ({ admin }) => {
      warnIfUnused(await admin.stats(queue), output);
      process.once('SIGINT', () => interrupt.abort());
      return work(admin, { onProgress, signal: interrupt.signal });
    });
  } catch (error) {
    if (changed > 0) output.note(`${done} at least ${jobCount(changed)} before this error.`);
    throw error;
  }
  const interrupted = interrupt.signal.aborted;
  if (interrupted) process.exitCode = EXIT.interrupted;
  const rest = interrupted ? ' Interrupted: run it again for the rest.' : '';
  output.data({ changed, interrupted }, [`${done} ${jobCount(changed)}.${rest}`]);
}
