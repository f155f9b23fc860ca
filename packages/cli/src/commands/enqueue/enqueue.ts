import { createReadStream } from 'node:fs';
import { record } from '@pg-queue/common';
import {
  ENGINE_RULES,
  engineSettings,
  type Enqueued,
  JobLoader,
  type JobOptions,
  misspeltQueues,
} from '@pg-queue/queue';
import type { Cli } from '../../cli.js';
import { badUsage, parseInput, parsePayload, wholeNumber, withUnit } from '../../input.js';
import { count, jobCount } from '../../output/format.js';
import { allOrNothing } from './all-or-nothing.js';
import { type Load, loadLines } from './load-lines.js';

interface Flags extends JobOptions {
  file?: string;
  withOptions?: boolean;
  options?: string;
  maxPayloadBytes: number;
}

const EXAMPLES = `
Examples:
  pg-queue enqueue email '{"userId": "7"}' --delay 10m
  pg-queue enqueue email --file payloads.jsonl
  jq -c '.[]' users.json | pg-queue enqueue email --file -`;

export function addEnqueueCommand(cli: Cli): void {
  cli
    .command('enqueue <queue>', 'enqueue one job, or all the lines of a JSON Lines file or none')
    .argument('[payload]', 'JSON')
    .option('-f, --file <path>', 'JSON Lines: one payload a line; - is stdin')
    .option('--with-options', 'each line is {"payload": …} with options of its own')
    .option('--kind <kind>', "which of the queue's handlers runs it")
    .option('--deadline <duration>', 'it is dead unless it has ended by then', withUnit)
    .option('--delay <duration>', 'start no earlier than this from now, such as 30s', withUnit)
    .option('--run-at <time>', 'start no earlier than this, such as 2030-01-31T09:00:00Z')
    .option('--priority <number>', 'lower runs first', wholeNumber)
    .option('--max-attempts <number>', "overrides the handler's", wholeNumber)
    .option('--keep-for <duration>', "overrides the handler's", withUnit)
    .option('--unique <key>', 'add nothing while a job with this key waits or runs')
    .option('--ordering-key <key>', 'jobs with one key run one at a time, in order')
    .option('--group <group>', 'the tenant')
    .option('--tags <tags...>', 'labels by which lists and bulk actions find the job')
    .option('--options <json>', 'any enqueue options, such as meta, debounce and throttle')
    .option(
      '--max-payload-bytes <number>',
      'the largest payload',
      wholeNumber,
      engineSettings({}).maxPayloadBytes,
    )
    .addHelpText('after', EXAMPLES)
    .action((queue: string, payload: string | undefined, flags: Flags) => {
      if ((payload === undefined) === (flags.file === undefined))
        throw badUsage('Give either a payload or --file; "--file -" reads stdin.');
      return enqueue(cli, loadOf(queue, flags), payload, flags.file);
    });
}

/** Commits the one payload, or all the lines of the file, or nothing. */
async function enqueue(cli: Cli, load: Load, json?: string, path?: string): Promise<void> {
  const { output } = cli;
  const totals = { enqueued: 0, duplicates: 0 };
  let last!: Enqueued;
  const onSent = (jobs: Enqueued[]): void => {
    for (last of jobs) totals[last.duplicate ? 'duplicates' : 'enqueued']++;
    output.progress(`Sent ${jobCount(totals.enqueued + totals.duplicates)}…`);
  };
  const connection = await cli.connect();
  const warnings = await misspeltQueues(connection.database, [load.queue]);
  await allOrNothing(connection, async (database) => {
    const loader = new JobLoader(database, load.maxPayloadBytes, onSent);
    loader.check(load.queue, load.options);
    if (path === undefined) loader.add(load.queue, parsePayload(json!), load.options);
    else await loadLines(path === '-' ? process.stdin : createReadStream(path), loader, load);
    await loader.finish();
  });
  output.note(...warnings.map((warning) => `warning: ${warning}`));

  if (path === undefined)
    return output.data(last, [
      last.duplicate ? `Job ${last.id} already has this key.` : `Enqueued job ${last.id}.`,
    ]);
  const others = totals.duplicates ? `; duplicates: ${count(totals.duplicates)}` : '';
  output.data(totals, [`Enqueued ${jobCount(totals.enqueued)}${others}.`]);
}

function loadOf(queue: string, flags: Flags): Load {
  const { file, withOptions = false, options: json, maxPayloadBytes, ...named } = flags;
  const given = json === undefined ? {} : record(parseInput(json, '--options'), '--options');
  const options = { ...given, ...named };
  const sharedKey = ['unique', 'debounce', 'throttle'].find((name) => name in options);
  if (file !== undefined && sharedKey) {
    throw badUsage(
      `One ${sharedKey} key for a whole file would leave one job of it. Give each line its own, with --with-options.`,
    );
  }
  if (file === undefined && withOptions) throw badUsage('--with-options is for --file.');
  return {
    queue,
    withOptions,
    options: Object.keys(options).length > 0 ? options : undefined,
    maxPayloadBytes: ENGINE_RULES.maxPayloadBytes(maxPayloadBytes, '--max-payload-bytes'),
  };
}
