import type { Command } from 'commander';
import { PgQueueError } from '@pg-queue/common';
import { QueueInsights } from '@pg-queue/queue';
import { withDatabase } from '../connect.js';
import { table } from '../output/format.js';
import type { Output } from '../output/output.js';

export function addTopicCommands(program: Command, output: Output): void {
  program
    .command('subscriptions')
    .description('list which queues subscribe to which topics')
    .action(async (_flags: object, command: Command) => {
      const [all, listeners] = await withDatabase(command, ({ admin, database }) =>
        Promise.all([admin.listSubscriptions(), new QueueInsights(database).deathListeners()]),
      );
      const rows = all.map(({ topic, queue, backlog, live, paused }) => [
        topic,
        queue,
        backlog,
        [paused && 'paused', !live && 'no live handler'].filter(Boolean).join(', '),
      ]);
      const head = ['TOPIC', 'QUEUE', 'BACKLOG', 'NOTES'];
      const deaths = listeners.map(({ deathsOf, queue, live }) => [
        deathsOf,
        queue,
        live ? '' : 'no live handler',
      ]);
      output.data(all, [
        ...(all.length > 0 ? table(head, rows) : ['No subscriptions.']),
        ...(deaths.length > 0 ? ['', ...table(['DEATHS IN', 'QUEUE', 'NOTES'], deaths)] : []),
      ]);
    });

  program
    .command('unsubscribe')
    .description('remove a subscription or @OnJobDead whose service is gone; its jobs stay')
    .argument('<queue>')
    .argument('[topic]', 'as "subscriptions" shows it; none for an @OnJobDead')
    .action(async (queue: string, topic: string | undefined, _flags: object, command: Command) => {
      const subject = topic === undefined ? 'deaths' : `"${topic}"`;
      const removed = await withDatabase(command, async ({ admin }) => {
        if (topic !== undefined) return admin.removeSubscription(queue, topic);
        if (!(await admin.stats(queue)).served) return admin.removeOnJobDead(queue);
        throw new PgQueueError(
          'INVALID_STATE',
          `A running process works "${queue}". Take its method out of the code first.`,
        );
      });
      if (!removed)
        throw new PgQueueError(
          'INVALID_STATE',
          `The queue "${queue}" has no subscription to ${subject}.`,
        );
      output.data({ queue, topic, removed }, [
        `The queue "${queue}" gets no more jobs for ${subject}.`,
      ]);
    });
}
