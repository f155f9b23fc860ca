import type { Command } from 'commander';
import { PgQueueError } from '@pg-queue/common';
import { withDatabase } from '../connect.js';
import { table } from '../output/format.js';
import type { Output } from '../output/output.js';

export function addTopicCommands(program: Command, output: Output): void {
  program
    .command('subscriptions')
    .description('list which queues subscribe to which topics')
    .action(async (_flags: object, command: Command) => {
      const all = await withDatabase(command, ({ admin }) => admin.listSubscriptions());
      const rows = all.map(({ topic, queue, backlog, live, paused }) => [
        topic,
        queue,
        backlog,
        [paused && 'paused', !live && 'no live handler'].filter(Boolean).join(', '),
      ]);
      const head = ['TOPIC', 'QUEUE', 'BACKLOG', 'NOTES'];
      output.data(all, all.length > 0 ? table(head, rows) : ['No subscriptions.']);
    });

  program
    .command('unsubscribe')
    .description('remove a subscription whose service is gone; its jobs stay')
    .argument('<queue>')
    .argument('<topic>', 'the name or pattern, as "subscriptions" shows it')
    .action(async (queue: string, topic: string, _flags: object, command: Command) => {
      if (!(await withDatabase(command, ({ admin }) => admin.removeSubscription(queue, topic)))) {
        const message = `The queue "${queue}" has no subscription to "${topic}".`;
        throw new PgQueueError('INVALID_STATE', message);
      }
      output.data({ queue, topic, removed: true }, [
        `The queue "${queue}" gets no more jobs for "${topic}".`,
      ]);
    });
}
