import { text } from 'node:stream/consumers';
import { type Command, Option } from 'commander';
import { hasCode, PgQueueError } from '@pg-queue/common';
import type { BulkOptions, JobDetails, JobFilter, JobRef, QueueAdmin } from '@pg-queue/queue';
import { withDatabase } from '../../connect.js';
import { badUsage, EXIT } from '../../exit-codes.js';
import { type FilterFlags, withFilters } from '../../flags.js';
import { jobCount } from '../../output/format.js';
import type { Output } from '../../output/output.js';
import { warnIfUnused } from '../../output/unused-queue.js';
import { parseInput } from '../enqueue/parse-input.js';
import { findJob, type KeyFlags, namedJobs, withKey } from './find-job.js';

type SelectionFlags = FilterFlags & Pick<JobFilter, 'state'> & KeyFlags;
type RetryFlags = KeyFlags & { payload?: string };

const DONE = { retry: 'Retried', cancel: 'Cancelled', delete: 'Deleted' };
const RETRIABLE = ['dead', 'cancelled', 'scheduled'];
const CANCELLABLE = ['ready', 'scheduled', 'blocked', 'running', 'dead'];
// Blocked jobs go first, so that deleting the head of an ordering key does not start the next job.
const DELETABLE = ['blocked', 'scheduled', 'ready', 'dead', 'cancelled', 'completed'] as const;

export function addChangeCommands(program: Command, output: Output): void {
  withKey(program.command('retry'))
    .description('give dead or cancelled jobs fresh attempts, or run scheduled ones now')
    .argument('[ids...]')
    .option('--payload <json>', "first replace one job's payload; - reads it from stdin")
    .action(async (ids: string[], { payload, ...flags }: RetryFlags, command: Command) => {
      const jobs = namedJobs(ids, flags);
      if (payload === undefined) return changeEach('retry', jobs, command, output);
      if (jobs.length > 1) throw badUsage('--payload is for one job.');
      const id = await replacePayload(jobs[0]!, payload, command);
      output.note(`Replaced the payload of job ${id}.`);
      return changeEach('retry', [id], command, output);
    });

  withFilters(program.command('cancel'))
    .description('cancel jobs by id or key, or all that match in one queue or with one tag')
    .argument('[ids...]')
    .option('--queue <queue>', "cancel this queue's waiting and running jobs")
    .option('--key <key>', 'only the job of --queue with this unique key')
    .addOption(new Option('--state <state>', 'only jobs in this state').choices(CANCELLABLE))
    .action((ids: string[], flags: SelectionFlags, command: Command) => {
      const { queue, tag, key } = flags;
      if (key !== undefined || (ids.length > 0 && Object.keys(flags).length === 0)) {
        return changeEach('cancel', namedJobs(ids, flags), command, output);
      }
      if (ids.length > 0 || (queue ?? tag) === undefined) {
        throw badUsage('Give either job ids, or --queue or --tag with any filters.');
      }
      return changeMany(DONE.cancel, queue, command, output, (admin, bulk) =>
        admin.cancelMany({ ...(flags as { queue: string }), ...bulk }),
      );
    });

  withFilters(program.command('delete'))
    .description('delete jobs by id or key, or all that match in one queue or with one tag')
    .argument('[ids...]')
    .option('--queue <queue>', "delete this queue's jobs of --group or in --state, unless they run")
    .option('--key <key>', 'only the job of --queue with this unique key')
    .addOption(new Option('--state <state>', 'only jobs in this state').choices(DELETABLE))
    .action((ids: string[], flags: SelectionFlags, command: Command) => {
      const { queue, tag, key, group, state } = flags;
      if (key !== undefined || ids.length > 0) {
        return changeEach('delete', namedJobs(ids, flags), command, output);
      }
      if (tag !== undefined) {
        return changeMany(DONE.delete, queue, command, output, (admin, bulk) =>
          admin.deleteMany({ ...flags, tag, ...bulk }),
        );
      }
      if (queue === undefined || (group ?? state) === undefined) {
        throw badUsage(
          'Give job ids, --tag, --queue and --key, or --queue with --group or --state.',
        );
      }
      return changeMany(DONE.delete, queue, command, output, async (admin, bulk) => {
        const deleted = await deleteInQueue(admin, { ...flags, queue }, bulk);
        const running = state ? 0 : (await admin.stats(queue, { group })).running;
        if (running > 0) output.note(`The group still has ${jobCount(running)} running.`);
        return deleted;
      });
    });

  withFilters(program.command('redrive'))
    .description("retry a queue's dead jobs, oldest first")
    .argument('[queue]', 'may be left out with --tag')
    .action((queue: string | undefined, flags: FilterFlags, command: Command) => {
      if ((queue ?? flags.tag) === undefined) throw badUsage('Give a queue, or --tag.');
      return changeMany(DONE.retry, queue, command, output, (admin, bulk) =>
        queue === undefined
          ? admin.redrive({ ...flags, tag: flags.tag!, ...bulk })
          : admin.redrive(queue, { ...flags, ...bulk }),
      );
    });
}

async function deleteInQueue(
  admin: QueueAdmin,
  filter: JobFilter & { queue: string },
  bulk: BulkOptions,
): Promise<number> {
  let deleted = 0;
  const onProgress = (soFar: number): void => bulk.onProgress?.(deleted + soFar);
  for (const state of filter.state ? [filter.state] : DELETABLE) {
    if (bulk.signal?.aborted) break;
    deleted += await admin.deleteMany({ ...filter, ...bulk, state, onProgress });
  }
  return deleted;
}

/** Resolves to the job's id. */
async function replacePayload(job: JobRef, json: string, command: Command): Promise<string> {
  const payload = parseInput(json === '-' ? await text(process.stdin) : json, 'The payload');
  return withDatabase(command, async ({ admin }) => {
    const found = await findJob(admin, job);
    const obstacle = obstacleToRetry(found);
    if (obstacle) {
      const message = `Job ${found.id} ${obstacle}. Its payload stays as it is.`;
      throw new PgQueueError('INVALID_STATE', message);
    }
    await admin.update(found.id, { payload });
    return found.id;
  });
}

/** The old payload is not kept, so it must not be replaced for a retry that will not happen. */
function obstacleToRetry({ state, compensation, flowId }: JobDetails): string | undefined {
  if (compensation) return 'is compensated, so only a new job can do the work again';
  if (state === 'cancelled' && flowId) return 'was cancelled in a flow, so it cannot be retried';
  return RETRIABLE.includes(state) ? undefined : `is ${state}, so there is nothing to retry`;
}

/** A job that is unknown or refuses fails the command, but the others are still changed. */
async function changeEach(
  action: keyof typeof DONE,
  jobs: readonly JobRef[],
  command: Command,
  output: Output,
): Promise<void> {
  const results: { id: string; changed: boolean; error?: string }[] = [];
  const lines: string[] = [];
  try {
    await withDatabase(command, async ({ admin }) => {
      for (const job of jobs) {
        const id = typeof job === 'string' ? job : (await findJob(admin, job)).id;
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
        output.progress(`${results.length} of ${jobCount(jobs.length)}…`);
      }
    });
  } finally {
    if (results.length > 0) output.data(results, lines);
  }
}

/** The work commits in chunks, so whatever ends it, this says how far it got. */
async function changeMany(
  done: string,
  queue: string | undefined,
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
      if (queue !== undefined) warnIfUnused(await admin.stats(queue), output);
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
