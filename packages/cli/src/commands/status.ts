import type { Command } from 'commander';
import {
  type ExplainedStats,
  type JobFilter,
  QueueInsights,
  type QueueStats,
} from '@pg-queue/queue';
import { withDatabase } from '../connect.js';
import { badUsage } from '../exit-codes.js';
import { count, span, table } from '../output/format.js';
import type { Output } from '../output/output.js';

const COUNTS = ['ready', 'scheduled', 'blocked', 'running', 'dead'] as const;
const HEAD = ['queue', ...COUNTS, 'lag', 'notes'].map((name) => name.toUpperCase());

export function addStatusCommand(program: Command, output: Output): void {
  program
    .command('status')
    .description("show each queue's counts and lag, and why it is behind")
    .argument('[queue]', 'only this queue')
    .option('--group <group>', "only this group's jobs in that queue")
    .option('--kind <kind>', 'only the jobs of this kind in that queue')
    .action(
      async (
        queue: string | undefined,
        flags: Pick<JobFilter, 'group' | 'kind'>,
        command: Command,
      ) => {
        const isWhole = (flags.group ?? flags.kind) === undefined;
        if (queue === undefined && !isWhole)
          throw badUsage(`--${Object.keys(flags)[0]} needs a queue.`);
        const queues = await withDatabase(command, async ({ admin, database }) => {
          const all =
            queue === undefined ? await admin.queues() : [await admin.stats(queue, flags)];
          return isWhole ? new QueueInsights(database).explain(all) : all;
        });
        output.data(
          queues,
          queues.length > 0 ? table(HEAD, queues.map(rowOf)) : ['No queues yet.'],
        );
      },
    );
}

function rowOf(stats: QueueStats & Partial<ExplainedStats>): (string | number)[] {
  const notes = [
    stats.paused && 'paused',
    !stats.served && 'no live handler',
    stats.served && !stats.paused && stats.whyBehind && `behind: ${stats.whyBehind}`,
    stats.orphaned && `${count(stats.orphaned)} running with no process`,
    stats.held && `${count(stats.held)} held`,
    !stats.exact && 'large counts are estimates',
  ];
  return [
    stats.queue,
    ...COUNTS.map((name) => stats[name]),
    stats.ready > 0 || stats.slowestLine
      ? span(Math.max(stats.lagMs, stats.slowestLine?.lagMs ?? 0))
      : '-',
    notes.filter(Boolean).join(', '),
  ];
}
