import { type Command, Option } from 'commander';
import { integer } from '@pg-queue/common';
import {
  JOB_STATES,
  type JobPage,
  type JobRecord,
  JobSelections,
  type JobState,
} from '@pg-queue/queue';
import { withDatabase } from '../../connect.js';
import { type FilterFlags, wholeNumber, withFilters } from '../../flags.js';
import { attemptsOf, jobCount, table } from '../../output/format.js';
import type { Output } from '../../output/output.js';
import { clip } from '../../output/safe-text.js';

interface Flags extends FilterFlags {
  state?: JobState;
  parent?: string;
  key?: string;
  limit: number;
  cursor?: string;
}

const HEAD = ['ID', 'QUEUE', 'STATE', 'ATTEMPT', 'DUE', 'PAYLOAD', 'LAST ERROR'];

export function addJobsCommand(program: Command, output: Output): void {
  withFilters(program.command('jobs'))
    .description('list jobs')
    .argument('[queue]', 'only jobs of this queue')
    .addOption(
      new Option('--state <state>', 'only jobs in this state').choices([
        ...JOB_STATES,
        'waiting',
        'unfinished',
        'held',
      ]),
    )
    .option('--key <key>', 'only jobs with this unique key, in any group')
    .option('--parent <id>', "only this job's children")
    .option('--limit <number>', 'how many, up to 1000', wholeNumber, 50)
    .option('--cursor <cursor>', 'go on from an earlier list with the same filters')
    .action(
      async (
        queue: string | undefined,
        { limit, cursor: from, ...filter }: Flags,
        command: Command,
      ) => {
        integer(1, 1000)(limit, '--limit');
        const page: JobPage = { jobs: [], cursor: from ?? null };
        await withDatabase(command, async ({ database }) => {
          const selections = new JobSelections(database);
          // A search gives short pages while it works through a large queue.
          do {
            const { jobs, cursor } = await selections.list(
              { ...filter, queue },
              page.cursor,
              limit - page.jobs.length,
            );
            page.jobs.push(...jobs);
            page.cursor = cursor;
            output.progress(`Searching: ${jobCount(page.jobs.length)} so far…`);
          } while (page.cursor !== null && page.jobs.length < limit);
        });
        output.data(page, [
          ...(page.jobs.length > 0 ? table(HEAD, page.jobs.map(rowOf)) : ['No jobs match.']),
          ...(page.cursor === null ? [] : ['', `For more, add --cursor ${page.cursor}`]),
        ]);
      },
    );
}

function rowOf(job: JobRecord): string[] {
  const { message, cause } = job.errors.at(-1) ?? {};
  return [
    job.id,
    job.kind ? `${job.queue} (${job.kind})` : job.queue,
    job.state,
    attemptsOf(job),
    job.runAt.toISOString().replace(/\.\d+/, ''),
    clip(JSON.stringify(job.payload), 40),
    clip([message, cause].flatMap((text) => text?.split('\n')[0] ?? []).join(': '), 80),
  ];
}
