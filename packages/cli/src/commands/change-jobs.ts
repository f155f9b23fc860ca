import { text } from 'node:stream/consumers';
import { Option } from 'commander';
import { hasCode } from '@pg-queue/common';
import type {
  BulkOptions,
  BulkReport,
  JobDetails,
  JobFilter,
  JobRef,
  JobSelection,
} from '@pg-queue/queue';
import type { Cli, Connection } from '../cli.js';
import {
  badUsage,
  EXIT,
  type FilterFlags,
  findJob,
  type KeyFlags,
  namedJobs,
  parsePayload,
  withFilters,
  withKey,
  withStamp,
  wrongState,
} from '../input.js';
import { count, jobCount } from '../output/format.js';
import { warnIfStalled, warnIfUnused } from '../output/output.js';

type Verb = 'retry' | 'cancel' | 'delete';
type Filter = FilterFlags & Pick<JobFilter, 'state'> & KeyFlags;
type StopFlags = Filter & { yes?: true; stamp?: string };
type RetryFlags = KeyFlags & { payload?: string; now?: true; stamp?: string };

const DONE = { retry: 'Retried', cancel: 'Cancelled', delete: 'Deleted' };
const STATES = {
  cancel: ['ready', 'scheduled', 'blocked', 'running', 'dead'],
  delete: ['ready', 'scheduled', 'blocked', 'dead', 'cancelled', 'completed'],
};

export function addChangeCommands(cli: Cli): void {
  withStamp(
    withKey(cli.command('retry [ids...]', 'give dead or cancelled jobs fresh attempts')),
    'job',
  )
    .option('--now', 'instead run scheduled jobs now, which ends a sleep')
    .option('--payload <json>', "also replace one job's payload; - reads it from stdin")
    .action((ids: string[], flags: RetryFlags) => retry(cli, ids, flags));

  for (const [verb, ofQueue] of [
    ['cancel', "cancel this queue's waiting and running jobs"],
    ['delete', "delete this queue's jobs of --group or in --state, unless they run"],
  ] as const) {
    const description = `${verb} jobs by id or key, or all that match in one queue or with one tag`;
    withStamp(withFilters(cli.command(`${verb} [ids...]`, description)), 'job')
      .option('--queue <queue>', ofQueue)
      .option('--key <key>', 'only the job of --queue with this unique key')
      .addOption(new Option('--state <state>', 'only jobs in this state').choices(STATES[verb]))
      .option(
        '--yes',
        'go on although this runs or gives up compensations, cancels other jobs or drops messages',
      )
      .action((ids: string[], flags: StopFlags) => stop(cli, verb, ids, flags));
  }

  withFilters(cli.command('redrive', "retry a queue's dead jobs, oldest first"))
    .argument('[queue]', 'may be left out with --tag')
    .action((queue: string | undefined, flags: FilterFlags) => {
      if ((queue ?? flags.tag) === undefined) throw badUsage('Give a queue, or --tag.');
      return changeMany(cli, 'retry', queue, async ({ selections, insights }, bulk) => {
        const report = await selections.change('retry', { ...flags, queue, state: 'dead' }, bulk);
        if (queue && report.changed > 0)
          await warnIfStalled({ ...flags, queue }, insights, cli.output);
        return report;
      });
    });
}

async function retry(cli: Cli, ids: string[], flags: RetryFlags): Promise<void> {
  const { payload: json, now, stamp: seen, ...key } = flags;
  const jobs = namedJobs(ids, key);
  if ((json ?? seen) !== undefined && jobs.length > 1)
    throw badUsage('--payload and --stamp are for one job.');
  const payload =
    json === undefined ? json : parsePayload(json === '-' ? await text(process.stdin) : json);
  return changeEach(cli, 'retry', jobs, async (job, { admin, selections, insights }) => {
    const { id, state } = job;
    const stamp = seen ?? job.stamp;
    // Whoever retries a job just after a colleague did must not end the sleep that it has come to.
    if (job.waitingFor.length > 0 || state === 'scheduled' ? !now : now && job.endedAt)
      throw wrongState(
        `Job ${id} is ${state}. ${now ? 'To retry it, leave out' : 'To end its wait early, add'} --now.`,
      );
    const changed = await (json === undefined
      ? admin.retry(id, { stamp })
      : selections.retryWith(id, stamp, payload));
    if (changed) await warnIfStalled(job, insights, cli.output);
    else if (json !== undefined)
      throw wrongState(
        `Job ${id} is ${state}, so there is nothing to retry. Its payload stays as it is.`,
      );
    return changed;
  });
}

function stop(cli: Cli, verb: 'cancel' | 'delete', ids: string[], flags: StopFlags): Promise<void> {
  const { yes, stamp, ...filter } = flags;
  const { queue, tag, key, group, state } = filter;

  /** Says what else stopping these jobs sets off, and refuses if that was not agreed to. */
  const agree = async (
    jobs: string[] | JobSelection,
    { selections }: Connection,
  ): Promise<void> => {
    const effects = await selections.effects(jobs);
    cli.output.note(...effects);
    if (effects.length > 0 && !yes)
      throw wrongState('That would follow, so nothing was changed. To go on, add --yes.');
  };

  if (stamp !== undefined && key === undefined && ids.length !== 1)
    throw badUsage('--stamp is for one job.');
  if (key !== undefined || (ids.length > 0 && Object.keys(filter).length === 0)) {
    return changeEach(cli, verb, namedJobs(ids, filter), async (job, connection) => {
      await agree([job.id], connection);
      return connection.admin[verb](job.id, { stamp: stamp ?? (yes ? undefined : job.stamp) });
    });
  }
  if (ids.length > 0 || (queue ?? tag) === undefined)
    throw badUsage('Give either job ids, or --queue or --tag with any filters.');
  if (verb === 'delete' && (tag ?? group ?? state) === undefined)
    throw badUsage('Give job ids, --tag, --queue and --key, or --queue with --group or --state.');

  const selection: JobSelection = verb === 'cancel' ? { state: 'unfinished', ...filter } : filter;
  return changeMany(cli, verb, queue, async (connection, bulk) => {
    await agree(selection, connection);
    if (verb === 'cancel' || tag === undefined)
      return connection.selections.change(verb, selection, bulk);
    // This also erases what running jobs, parents and flows keep of the tag's jobs.
    return {
      changed: await connection.admin.deleteMany({ ...filter, tag, ...bulk }),
      passedOver: {},
    };
  });
}

/** A job that is unknown or refuses fails the command, but the others are still changed. */
async function changeEach(
  cli: Cli,
  verb: Verb,
  jobs: readonly JobRef[],
  change: (job: JobDetails, connection: Connection) => Promise<boolean>,
): Promise<void> {
  const { output } = cli;
  const connection = await cli.connect();
  const results: { id: string; changed: boolean; error?: string }[] = [];
  const lines: string[] = [];
  try {
    for (const named of jobs) {
      const id = typeof named === 'string' ? named : (await findJob(connection.admin, named)).id;
      try {
        const job = await findJob(connection.admin, id);
        const changed = await change(job, connection);
        lines.push(
          changed ? `${DONE[verb]} job ${id}.` : `Job ${id} is ${job.state}: nothing to do.`,
        );
        results.push({ id, changed });
      } catch (error) {
        if (!hasCode(error, 'JOB_NOT_FOUND') && !hasCode(error, 'INVALID_STATE')) throw error;
        output.error(error);
        results.push({ id, changed: false, error: error.code });
        output.exitCode = EXIT.failed;
      }
      output.progress(`${results.length} of ${jobCount(jobs.length)}…`);
    }
  } finally {
    if (results.length > 0) output.data(results, lines);
  }
}

/** The work commits in chunks, so whatever ends it, this says how far it got. */
async function changeMany(
  cli: Cli,
  verb: Verb,
  queue: string | undefined,
  work: (connection: Connection, bulk: BulkOptions) => Promise<BulkReport>,
): Promise<void> {
  const { output } = cli;
  const connection = await cli.connect();
  if (queue !== undefined) warnIfUnused(await connection.admin.stats(queue), output);
  const interrupt = new AbortController();
  const onInterrupt = (): void => interrupt.abort();
  let soFar = 0;
  const onProgress = (total: number): void =>
    output.progress(`${DONE[verb]} ${jobCount((soFar = total))} so far…`);
  process.once('SIGINT', onInterrupt);
  try {
    const { changed, passedOver } = await work(connection, {
      onProgress,
      signal: interrupt.signal,
    });
    for (const [reason, jobs] of Object.entries(passedOver))
      output.note(`Passed over ${count(jobs)}, each because ${reason}.`);
    const interrupted = interrupt.signal.aborted;
    if (interrupted) output.exitCode = EXIT.interrupted;
    const rest = interrupted ? ' Interrupted: run it again for the rest.' : '';
    output.data({ changed, interrupted }, [`${DONE[verb]} ${jobCount(changed)}.${rest}`]);
  } catch (error) {
    if (soFar > 0) output.note(`${DONE[verb]} at least ${jobCount(soFar)} before this error.`);
    throw error;
  } finally {
    process.off('SIGINT', onInterrupt);
  }
}
