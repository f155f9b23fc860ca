import type { Command } from 'commander';
import { PgQueueError } from '@pg-queue/common';
import { engineSettings, MessageSender } from '@pg-queue/queue';
import { withDatabase } from '../connect.js';
import { badUsage } from '../exit-codes.js';
import type { Output } from '../output/output.js';
import { parsePayload } from './enqueue/parse-input.js';
import { type KeyFlags, namedJobs, withKey } from './jobs/find-job.js';

interface Flags extends KeyFlags {
  unique?: string;
}

const EXAMPLES = `
Examples:
  pg-queue send-to 42 approved '{"by": "ada"}'
  pg-queue send-to --queue subscription --key user-7 payment '{"cents": 900}' --unique evt_1`;

export function addSendToCommand(program: Command, output: Output): void {
  withKey(program.command('send-to'))
    .description('send a message to a job, for its job.receive')
    .usage('[options] [id] <name> <payload>')
    .argument(
      '<words...>',
      "the job's id unless --key names it, the message's name, and its payload as JSON",
    )
    .option('--unique <key>', 'send nothing if the job has had a message with this key')
    .addHelpText('after', EXAMPLES)
    .action(async (words: string[], { unique, ...keyFlags }: Flags, command: Command) => {
      const idCount = keyFlags.key === undefined ? 1 : 0;
      const job = namedJobs(words.slice(0, idCount), keyFlags)[0]!;
      const [name, json, ...extra] = words.slice(idCount);
      if (name === undefined || json === undefined || extra.length > 0)
        throw badUsage("Give the message's name, and one payload. For none, write null.");
      const payload = parsePayload(json);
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
