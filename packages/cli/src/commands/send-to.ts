import { engineSettings, MessageSender } from '@pg-queue/queue';
import type { Cli } from '../cli.js';
import { badUsage, type KeyFlags, namedJobs, parsePayload, withKey, wrongState } from '../input.js';

interface Flags extends KeyFlags {
  unique?: string;
  unchecked?: true;
}

const EXAMPLES = `
Examples:
  pg-queue send-to 42 approved '{"by": "ada"}'
  pg-queue send-to --queue subscription --key user-7 payment '{"cents": 900}' --unique evt_1`;

export function addSendToCommand(cli: Cli): void {
  withKey(cli.command('send-to', 'send a message to a job, for its job.receive'))
    .usage('[options] [id] <name> <payload>')
    .argument(
      '<words...>',
      "the job's id unless --key names it, the message's name, and its payload as JSON",
    )
    .option('--unique <key>', 'send nothing if the job has had a message with this key')
    .option(
      '--unchecked',
      'send it even if it does not fit the schema that the job last waited with',
    )
    .addHelpText('after', EXAMPLES)
    .action(async (words: string[], { unique, unchecked, ...keyFlags }: Flags) => {
      const idCount = keyFlags.key === undefined ? 1 : 0;
      const job = namedJobs(words.slice(0, idCount), keyFlags)[0]!;
      const [name, json, ...extra] = words.slice(idCount);
      if (name === undefined || json === undefined || extra.length > 0)
        throw badUsage("Give the message's name, and one payload. For none, write null.");
      const payload = parsePayload(json);
      const { admin, database, insights } = await cli.connect();
      const found = await admin.getJob(job);
      const schema = found && !unchecked && (await insights.messageSchema(found.id, name));
      if (schema) {
        cli.output.note(`Its schema: ${JSON.stringify(schema)}`);
        (await import('@pg-queue/dashboard/standalone')).checkMessage(schema, payload);
      }
      const sender = new MessageSender(database, engineSettings({}).maxPayloadBytes);
      const sent = await sender.sendTo(job, name, payload, { unique });
      const orRepeat = unique === undefined ? '' : ', or has had a message with this key';
      if (!sent) throw wrongState(`Nothing was sent: the job has ended or is unknown${orRepeat}.`);
      cli.output.data({ sent }, [`Sent "${name}".`]);
    });
}
