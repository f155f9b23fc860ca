import type {
  GroupOption,
  JobFilter,
  PauseOptions,
  QueueStats,
  SurveyedStats,
} from '@pg-queue/queue';
import type { Cli, Connection } from '../cli.js';
import { badUsage, wholeNumber, withStamp, withUnit, wrongState } from '../input.js';
import { count, notes, paragraph, span, table } from '../output/format.js';
import { warnIfStalled, warnIfUnused } from '../output/output.js';

const COUNTS = ['ready', 'scheduled', 'blocked', 'running', 'dead'] as const;
const NO_HANDLER = 'no live handler';

/** The commands that show and control whole queues. */
export function addQueueCommands(cli: Cli): void {
  const { output } = cli;
  cli
    .command('status [queue]', "show each queue's counts and lag, and why it is behind")
    .option('--group <group>', "only this group's jobs in that queue")
    .option('--kind <kind>', 'only the jobs of this kind in that queue')
    .action(async (queue: string | undefined, part: Pick<JobFilter, 'group' | 'kind'>) => {
      const [flag] = Object.keys(part);
      if (queue === undefined && flag) throw badUsage(`--${flag} needs a queue.`);
      const connection = await cli.connect();
      const queues = flag
        ? [await statsOfPart(connection, queue!, part)]
        : await connection.insights.queues(queue, false);
      const head = ['queue', ...COUNTS, 'lag', 'stamp', 'notes'].map((name) => name.toUpperCase());
      output.data(queues, table(head, queues.map(statusRow), 'No queues yet.'));
    });

  cli
    .command('groups <queue>', "show a queue's busiest and most delayed groups")
    .action(async (queue: string) => {
      const { admin, insights } = await cli.connect();
      warnIfUnused(await admin.stats(queue), output);
      const busiest = await insights.busiestGroups(queue);
      const rows = busiest.groups.map((one) => [
        one.group,
        one.ready,
        span(one.lagMs),
        notes(one.paused && 'paused'),
      ]);
      const caveat = busiest.hasEveryLag ? '' : ' Another group may have waited longer.';
      output.data(busiest, [
        ...table(['GROUP', 'READY', 'LAG', 'NOTES'], rows, 'No group has ready jobs.'),
        ...paragraph(busiest.isSampled && `The counts are estimates.${caveat}`),
      ]);
    });

  withStamp(
    cli.command(
      'pause <queue>',
      "stop all processes from taking a queue's jobs; running ones go on",
    ),
    'status',
  )
    .option('--group <group>', 'only this group')
    .option('--for <duration>', 'resume after this long, such as 30m', withUnit)
    .action(async (queue: string, flags: PauseOptions) => {
      const { admin } = await cli.connect();
      warnIfUnused(await admin.stats(queue), output);
      await admin.pause(queue, flags);
      const length = flags.for ? `for at least ${flags.for}` : 'until it is resumed';
      output.data({ queue, group: flags.group ?? null, paused: true }, [
        `Paused ${nameOf(queue, flags)} ${length}.`,
      ]);
    });

  withStamp(cli.command('resume <queue>', 'end a pause'), 'status')
    .option('--group <group>', "this group's own pause")
    .action(async (queue: string, flags: GroupOption) => {
      const { admin, insights } = await cli.connect();
      const { group = null } = flags;
      const stats = await admin.stats(queue);
      warnIfUnused(stats, output);
      await admin.resume(queue, flags);
      await warnIfStalled({ queue, group }, insights, output);
      const rest = stats.paused && group !== null ? ' The whole queue is still paused.' : '';
      output.data({ queue, group, paused: false }, [`Resumed ${nameOf(queue, flags)}.${rest}`]);
    });

  cli.command('subscriptions', 'list which queues subscribe to which topics').action(async () => {
    const { admin, insights } = await cli.connect();
    const [all, listeners] = await Promise.all([
      admin.listSubscriptions(),
      insights.deathListeners(),
    ]);
    const rows = all.map((one) => [
      one.topic,
      one.queue,
      one.backlog,
      notes(one.paused && 'paused', !one.live && NO_HANDLER),
    ]);
    const deaths = listeners.map((one) => [
      one.deathsOf,
      one.queue,
      notes(!one.live && NO_HANDLER),
    ]);
    output.data(all, [
      ...table(['TOPIC', 'QUEUE', 'BACKLOG', 'NOTES'], rows, 'No subscriptions.'),
      ...(deaths.length > 0 ? paragraph(...table(['DEATHS IN', 'QUEUE', 'NOTES'], deaths)) : []),
    ]);
  });

  cli
    .command(
      'unsubscribe <queue>',
      'remove a subscription or @OnJobDead whose service is gone; its jobs stay',
    )
    .argument('[topic]', 'as "subscriptions" shows it; none for an @OnJobDead')
    .action(async (queue: string, topic?: string) => {
      const { admin } = await cli.connect();
      const subject = topic === undefined ? 'deaths' : `"${topic}"`;
      if (topic === undefined && (await admin.stats(queue)).served)
        throw wrongState(
          `A running process works "${queue}". Take its method out of the code first.`,
        );
      const removed = await (topic === undefined
        ? admin.removeOnJobDead(queue)
        : admin.removeSubscription(queue, topic));
      if (!removed) throw wrongState(`The queue "${queue}" has no subscription to ${subject}.`);
      output.data({ queue, topic, removed }, [
        `The queue "${queue}" gets no more jobs for ${subject}.`,
      ]);
    });

  cli
    .command('locks', 'list the locks that are held, with their holders')
    .argument('[prefix]', 'only keys that start with this')
    .option('--limit <number>', 'how many, up to 1000', wholeNumber, 100)
    .action(async (prefix: string | undefined, { limit }: { limit: number }) => {
      const locks = await (await cli.connect()).admin.locks({ prefix, limit });
      const rows = locks.map(({ key, holder: { host, pid, since }, waiting }) => [
        key,
        `${host}, pid ${pid}`,
        since.toISOString(),
        waiting,
      ]);
      output.data(locks, [
        ...table(['KEY', 'HELD BY', 'SINCE', 'WAITING'], rows, 'No lock is held.'),
        ...paragraph(
          rows.length === limit && 'There may be more. Give a prefix, or raise --limit.',
        ),
      ]);
    });
}

type Status = QueueStats & Partial<SurveyedStats> & { stamp: string };

/** The stamp is read first, so that it is never newer than the pause which is shown beside it. */
async function statsOfPart({ admin }: Connection, queue: string, part: JobFilter): Promise<Status> {
  const policy = await admin.getPolicy(queue, { group: part.group });
  const { stamp } = policy.groups.find(({ group }) => group === part.group) ?? policy;
  return { ...(await admin.stats(queue, part)), stamp };
}

function statusRow(stats: Status): (string | number)[] {
  return [
    stats.queue,
    ...COUNTS.map((name) => stats[name]),
    stats.ready > 0 || stats.lagMs > 0 ? span(stats.lagMs) : '-',
    stats.stamp,
    notes(
      stats.paused && 'paused',
      !stats.served && NO_HANDLER,
      stats.served && !stats.paused && stats.whyBehind && `behind: ${stats.whyBehind}`,
      stats.orphaned && `${count(stats.orphaned)} running with no process`,
      stats.held && `${count(stats.held)} held`,
      !stats.exact && 'large counts are estimates',
    ),
  ];
}

function nameOf(queue: string, { group }: GroupOption): string {
  return group === undefined ? `"${queue}"` : `the group "${group}" of "${queue}"`;
}
