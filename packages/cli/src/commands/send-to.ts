import type { Command } from 'commander';
import { PgQueueError } from '@pg-queue/common';
import { engineSettings, MessageSender } from '@pg-queue/queue';
import { withDatabase } from '../connect.js';
import { badUsage } from '../exit-codes.js';
import type { Output } from '../output/output.js';
import { parseInput } from './enqueue/parse-input.js';

interface Flags {
  queue?: string;
  group?: string;
  unique?: string;
}

const EXAMPLES = `
Examples:
  pg-queue send-to 42 approved '{"by": "ada"}'
  pg-queue send-to user-7 payment '{"cents": 900}' --queue subscription --unique evt_1`;

export function addSendToCommand(program: Command, output: Output): void {
  program
    .command('send-to')
    .description('send a message to a job, for its job.receive')
    .argument('<job>', 'its id or, with --queue, its unique key')
    .argument('<name>')
    .argument('[payload]', 'JSON', 'null')
    .option('--queue <queue>', 'find the job by its unique key in this queue')
    .option('--group <group>', "that job's group")
    .option('--unique <key>', 'send nothing if the job has had a message with this key')
    .addHelpText('after', EXAMPLES)
    .action(async (given: string, name: string, json: string, flags: Flags, command: Command) => {
      const { queue, group, unique } = flags;
      if (queue === undefined && group !== undefined) throw badUsage('--group is for --queue.');
      const job = queue === undefined ? given : { queue, key: given, group };
      const payload = parseInput(json, 'The payload');
      const sent = await withDatabase(command, ({ database }) =>
        new MessageSender(database, engineSettings({}).maxPayloadBytes).sendTo(job, name, payload, {
          unique,
        }),
      );
      if (!sent) {
        const orRepeat = unique === undefined ? '' : ', or has had a message with this key';
        throw new PgQueueError(
          'INVALID_STATE',
          `Nothing was sent: the job has ended or is unknown${orRepeat}.`,
        );
      }
      output.data({ sent }, [`Sent "${name}".`]);
    });
}
