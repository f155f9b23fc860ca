import { text } from 'node:stream/consumers';
import { type Command, Option } from 'commander';
import { hasCode, PgQueueError } from '@pg-queue/common';
import {
  type BulkOptions,
  type JobDetails,
  type JobFilter,
  type JobRef,
  type JobSelection,
  JobSelections,
  type QueueAdmin,
} from '@pg-queue/queue';
import { type Connection, withDatabase } from '../../connect.js';
import { badUsage, EXIT } from '../../exit-codes.js';
import { type FilterFlags, withFilters } from '../../flags.js';
import { jobCount } from '../../output/format.js';
import type { Output } from '../../output/output.js';
import { warnIfStalled, warnIfUnused } from '../../output/queue-warnings.js';
import { parsePayload } from '../enqueue/parse-input.js';
import { findJob, type KeyFlags, namedJobs, withKey } from './find-job.js';

type SelectionFlags = FilterFlags & Pick<JobFilter, 'state'> & KeyFlags & { yes?: true };
type RetryFlags = KeyFlags & { payload?: string; now?: true };

const DONE = { retry: 'Retried', cancel: 'Cancelled', delete: 'Deleted' };
const CANCELLABLE = ['ready', 'scheduled', 'blocked', 'running', 'dead'];
// Blocked jobs go first, so that deleting the head of an ordering key does not start the next job.
const DELETABLE = ['blocked', 'scheduled', 'ready', 'dead', 'cancelled', 'completed'] as const;
const YES =
  'go on although this runs or gives up compensations, cancels other jobs or drops messages';

export function addChangeCommands(program: Command, output: Output): void {
  withKey(program.command('retry'))
    .description('give dead or cancelled jobs fresh attempts')
    .argument('[ids...]')
    .option('--now', 'instead run scheduled jobs now, which ends a sleep')
    .option('--payload <json>', "also replace one job's payload; - reads it from stdin")
    .action(
      async (ids: string[], { payload: json, now, ...flags }: RetryFlags, command: Command) => {
        const jobs = namedJobs(ids, flags);
        if (json !== undefined && jobs.length > 1) throw badUsage('--payload is for one job.');
        const payload =
          json === undefined ? json : parsePayload(json === '-' ? await text(process.stdin) : json);
        return changeEach(DONE.retry, jobs, command, output, async (job, { admin, database }) => {
          const { id, state, stamp, queue, group } = job;
          // Whoever retries a job just after a colleague did must not end the sleep that it has come to.
          if (job.waitingFor.length > 0 || state === 'scheduled' ? !now : now && job.endedAt)
            throw wrongState(
              `Job ${id} is ${state}. ${now ? 'To retry it, leave out' : 'To end its wait early, add'} --now.`,
            );
          const changed = await (json === undefined
            ? admin.retry(id, { stamp })
            : new JobSelections(database).retryWith(id, stamp, payload));
          if (!changed && json !== undefined)
            throw wrongState(
              `Job ${id} is ${state}, so there is nothing to retry. Its payload stays as it is.`,
            );
          if (changed) warnIfStalled(await admin.stats(queue, group ? { group } : {}), output);
          return changed;
        });
      },
    );

  const stopEach = (
    verb: 'cancel' | 'delete',
    ids: string[],
    { yes, ...flags }: SelectionFlags,
    command: Command,
  ): Promise<void> =>
    changeEach(
      DONE[verb],
      namedJobs(ids, flags),
      command,
      output,
      async ({ id, stamp }, connection) => {
        await agree([id], yes, connection, output);
        return connection.admin[verb](id, yes ? {} : { stamp });
      },
    );

  withFilters(program.command('cancel'))
    .description('cancel jobs by id or key, or all that match in one queue or with one tag')
    .argument('[ids...]')
    .option('--queue <queue>', "cancel this queue's waiting and running jobs")
    .option('--key <key>', 'only the job of --queue with this unique key')
    .addOption(new Option('--state <state>', 'only jobs in this state').choices(CANCELLABLE))
    .option('--yes', YES)
    .action((ids: string[], flags: SelectionFlags, command: Command) => {
      const { yes, ...filter } = flags;
      const { queue, tag, key } = filter;
      if (key !== undefined || (ids.length > 0 && Object.keys(filter).length === 0))
        return stopEach('cancel', ids, flags, command);
      if (ids.length > 0 || (queue ?? tag) === undefined) {
        throw badUsage('Give either job ids, or --queue or --tag with any filters.');
      }
      return changeMany(DONE.cancel, queue, command, output, async (connection, bulk) => {
        await agree({ state: 'unfinished', ...filter }, yes, connection, output);
        return connection.admin.cancelMany({ ...(filter as { queue: string }), ...bulk });
      });
    });

  withFilters(program.command('delete'))
    .description('delete jobs by id or key, or all that match in one queue or with one tag')
    .argument('[ids...]')
    .option('--queue <queue>', "delete this queue's jobs of --group or in --state, unless they run")
    .option('--key <key>', 'only the job of --queue with this unique key')
    .addOption(new Option('--state <state>', 'only jobs in this state').choices(DELETABLE))
    .option('--yes', YES)
    .action((ids: string[], flags: SelectionFlags, command: Command) => {
      const { yes, ...filter } = flags;
      const { queue, tag, key, group, state } = filter;
      if (key !== undefined || ids.length > 0) return stopEach('delete', ids, flags, command);
      if (tag === undefined && (queue === undefined || (group ?? state) === undefined)) {
        throw badUsage(
          'Give job ids, --tag, --queue and --key, or --queue with --group or --state.',
        );
      }
      return changeMany(DONE.delete, queue, command, output, async (connection, bulk) => {
        const { admin } = connection;
        await agree(filter, yes, connection, output);
        if (tag !== undefined) return admin.deleteMany({ ...filter, tag, ...bulk });
        const deleted = await deleteInQueue(admin, { ...filter, queue: queue! }, bulk);
        const running = state ? 0 : (await admin.stats(queue!, { group })).running;
        if (running > 0) output.note(`The group still has ${jobCount(running)} running.`);
        return deleted;
      });
    });

  withFilters(program.command('redrive'))
    .description("retry a queue's dead jobs, oldest first")
    .argument('[queue]', 'may be left out with --tag')
    .action((queue: string | undefined, flags: FilterFlags, command: Command) => {
      const { tag, group } = flags;
      if ((queue ?? tag) === undefined) throw badUsage('Give a queue, or --tag.');
      return changeMany(DONE.retry, queue, command, output, async ({ admin }, bulk) => {
        if (queue === undefined) return admin.redrive({ ...flags, tag: tag!, ...bulk });
        const retried = await admin.redrive(queue, { ...flags, ...bulk });
        if (retried > 0) warnIfStalled(await admin.stats(queue, group ? { group } : {}), output);
        return retried;
      });
    });
}

const wrongState = (message: string): PgQueueError => new PgQueueError('INVALID_STATE', message);

/** Says what else stopping these jobs sets off, and refuses if there is anything that was not agreed to. */
async function agree(
  jobs: string[] | JobSelection,
  yes: true | undefined,
  { database }: Connection,
  output: Output,
): Promise<void> {
  const effects = await new JobSelections(database).effects(jobs);
  output.note(...effects);
  if (effects.length > 0 && !yes)
    throw wrongState('That would follow, so nothing was changed. To go on, add --yes.');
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

/** A job that is unknown or refuses fails the command, but the others are still changed. */
async function changeEach(
  done: string,
  jobs: readonly JobRef[],
  command: Command,
  output: Output,
  change: (job: JobDetails, connection: Connection) => Promise<boolean>,
): Promise<void> {
  const results: { id: string; changed: boolean; error?: string }[] = [];
  const lines: string[] = [];
  try {
    await withDatabase(command, async (connection) => {
      for (const named of jobs) {
        const id = typeof named === 'string' ? named : (await findJob(connection.admin, named)).id;
        try {
          const job = await findJob(connection.admin, id);
          const changed = await change(job, connection);
          lines.push(changed ? `${done} job ${id}.` : `Job ${id} is ${job.state}: nothing to do.`);
          results.push({ id, changed });
        } catch (error) {
          if (!hasCode(error, 'JOB_NOT_FOUND') && !hasCode(error, 'INVALID_STATE')) throw error;
          output.error(error);
          results.push({ id, changed: false, error: error.code });
          output.exitCode = EXIT.failed;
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
  work: (connection: Connection, bulk: BulkOptions) => Promise<number>,
): Promise<void> {
  const interrupt = new AbortController();
  const onInterrupt = (): void => interrupt.abort();
  let changed = 0;
  const onProgress = (soFar: number): void =>
    output.progress(`${done} ${jobCount((changed = soFar))} so far…`);
  try {
    changed = await withDatabase(command, async (connection) => {
      if (queue !== undefined) warnIfUnused(await connection.admin.stats(queue), output);
      process.once('SIGINT', onInterrupt);
      return work(connection, { onProgress, signal: interrupt.signal });
    });
  } catch (error) {
    if (changed > 0) output.note(`${done} at least ${jobCount(changed)} before this error.`);
    throw error;
  } finally {
    process.off('SIGINT', onInterrupt);
  }
  const interrupted = interrupt.signal.aborted;
  if (interrupted) output.exitCode = EXIT.interrupted;
  const rest = interrupted ? ' Interrupted: run it again for the rest.' : '';
  output.data({ changed, interrupted }, [`${done} ${jobCount(changed)}.${rest}`]);
}
