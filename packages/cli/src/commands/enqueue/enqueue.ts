import { createReadStream } from 'node:fs';
import { type Command, Option } from 'commander';
import { record } from '@pg-queue/common';
import {
  ENGINE_RULES,
  type Enqueued,
  engineSettings,
  JobLoader,
  type JobOptions,
  misspeltQueues,
} from '@pg-queue/queue';
import { withDatabase } from '../../connect.js';
import { badUsage } from '../../exit-codes.js';
import { wholeNumber, withUnit } from '../../flags.js';
import { count, jobCount } from '../../output/format.js';
import type { Output } from '../../output/output.js';
import { allOrNothing } from './all-or-nothing.js';
import { type Load, loadLines } from './load-lines.js';
import { parseInput, parsePayload } from './parse-input.js';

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

export function addEnqueueCommand(program: Command, output: Output): void {
  program
    .command('enqueue')
    .description('enqueue one job, or all the lines of a JSON Lines file or none')
    .argument('<queue>')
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
    .addOption(
      new Option('--max-payload-bytes <number>', 'the largest payload')
        .argParser(wholeNumber)
        .default(engineSettings({}).maxPayloadBytes),
    )
    .addHelpText('after', EXAMPLES)
    .action((queue: string, payload: string | undefined, flags: Flags, command: Command) => {
      const { file } = flags;
      if (payload !== undefined && file === undefined) {
        return enqueueOne(payload, loadOf(queue, flags), command, output);
      }
      if (file !== undefined && payload === undefined) {
        return enqueueFile(file, loadOf(queue, flags), command, output);
      }
      throw badUsage('Give either a payload or --file; "--file -" reads stdin.');
    });
}

async function enqueueOne(
  json: string,
  load: Load,
  command: Command,
  output: Output,
): Promise<void> {
  const sent: Enqueued[] = [];
  await withLoader(command, load, output, {
    fill: (loader) => loader.add(load.queue, parsePayload(json), load.options),
    onSent: (jobs) => sent.push(...jobs),
  });
  const job = sent[0]!;
  output.data(job, [
    job.duplicate ? `Job ${job.id} already has this key.` : `Enqueued job ${job.id}.`,
  ]);
}

async function enqueueFile(
  path: string,
  load: Load,
  command: Command,
  output: Output,
): Promise<void> {
  const totals = { enqueued: 0, duplicates: 0 };
  await withLoader(command, load, output, {
    fill: (loader) =>
      loadLines(path === '-' ? process.stdin : createReadStream(path), loader, load),
    onSent(jobs) {
      for (const job of jobs) totals[job.duplicate ? 'duplicates' : 'enqueued']++;
      output.progress(`Sent ${jobCount(totals.enqueued + totals.duplicates)}…`);
    },
  });
  const others = totals.duplicates ? `; duplicates: ${count(totals.duplicates)}` : '';
  output.data(totals, [`Enqueued ${jobCount(totals.enqueued)}${others}.`]);
}

/** Commits all the jobs that `fill` gives the loader, or none. */
function withLoader(
  command: Command,
  load: Load,
  output: Output,
  { fill, onSent }: { fill: (loader: JobLoader) => unknown; onSent: (jobs: Enqueued[]) => void },
): Promise<void> {
  return withDatabase(command, async (connection) => {
    const warnings = await misspeltQueues(connection.database, [load.queue]);
    await allOrNothing(connection, async (database) => {
      const loader = new JobLoader(database, load.maxPayloadBytes, onSent);
      loader.check(load.queue, load.options);
      await fill(loader);
      await loader.finish();
    });
    output.note(...warnings.map((warning) => `warning: ${warning}`));
  });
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
