import type { Command } from 'commander';
import { QueueInsights } from '@pg-queue/queue';
import { withDatabase } from '../connect.js';
import { span, table } from '../output/format.js';
import type { Output } from '../output/output.js';
import { warnIfUnused } from '../output/queue-warnings.js';

const HEAD = ['GROUP', 'READY', 'LAG', 'NOTES'];

export function addGroupsCommand(program: Command, output: Output): void {
  program
    .command('groups')
    .description("show a queue's busiest and most delayed groups")
    .argument('<queue>')
    .action(async (queue: string, _flags: object, command: Command) => {
      const [busiest, policy, stats] = await withDatabase(command, ({ admin, database }) =>
        Promise.all([
          new QueueInsights(database).busiestGroups(queue),
          admin.getPolicy(queue),
          admin.stats(queue),
        ]),
      );
      warnIfUnused(stats, output);
      const groups = busiest.groups.map((one) => ({
        ...one,
        paused: policy.groups.some(({ group, paused }) => paused && group === one.group),
      }));
      const rows = groups.map(({ group, ready, lagMs, paused }) => [
        group,
        ready,
        span(lagMs),
        paused ? 'paused' : '',
      ]);
      const caveat = busiest.hasEveryLag ? '' : ' Another group may have waited longer.';
      output.data({ ...busiest, groups }, [
        ...(rows.length > 0 ? table(HEAD, rows) : ['No group has ready jobs.']),
        ...(busiest.isSampled ? ['', `The counts are estimates.${caveat}`] : []),
      ]);
    });
}
