import { Option } from 'commander';
import { integer } from '@pg-queue/common';
import {
  JOB_STATES,
  type JobDetails,
  type JobError,
  type JobPage,
  type JobRecord,
  type JobState,
} from '@pg-queue/queue';
import type { Cli } from '../cli.js';
import {
  type FilterFlags,
  findJob,
  type KeyFlags,
  namedJobs,
  wholeNumber,
  withFilters,
  withKey,
} from '../input.js';
import { attemptsOf, clip, count, jobCount, paragraph, table } from '../output/format.js';

interface Flags extends FilterFlags {
  state?: JobState;
  parent?: string;
  key?: string;
  limit: number;
  cursor?: string;
}

const STATES = [...JOB_STATES, 'waiting', 'unfinished', 'held'];
const HEAD = ['ID', 'QUEUE', 'STATE', 'ATTEMPT', 'DUE', 'PAYLOAD', 'LAST ERROR'];

export function addJobCommands(cli: Cli): void {
  const { output } = cli;
  withFilters(cli.command('jobs [queue]', 'list jobs'))
    .addOption(new Option('--state <state>', 'only jobs in this state').choices(STATES))
    .option('--key <key>', 'only jobs with this unique key, in any group')
    .option('--parent <id>', "only this job's children")
    .option('--limit <number>', 'how many, up to 1000', wholeNumber, 50)
    .option('--cursor <cursor>', 'go on from an earlier list with the same filters')
    .action(async (queue: string | undefined, { limit, cursor: from, ...filter }: Flags) => {
      integer(1, 1000)(limit, '--limit');
      const { selections } = await cli.connect();
      const page: JobPage = { jobs: [], cursor: from ?? null };
      // A search gives short pages while it works through a large queue.
      do {
        const more = await selections.list(
          { ...filter, queue },
          page.cursor,
          limit - page.jobs.length,
        );
        page.jobs.push(...more.jobs);
        page.cursor = more.cursor;
        output.progress(`Searching: ${jobCount(page.jobs.length)} so far…`);
      } while (page.cursor !== null && page.jobs.length < limit);
      output.data(page, [
        ...table(HEAD, page.jobs.map(rowOf), 'No jobs match.'),
        ...paragraph(page.cursor && `For more, add --cursor ${page.cursor}`),
      ]);
    });

  withKey(
    cli.command(
      'job [id]',
      "show one job, with its payload, history, log and each attempt's error",
    ),
  ).action(async (id: string | undefined, flags: KeyFlags) => {
    const [named] = namedJobs(id === undefined ? [] : [id], flags);
    const { admin, insights } = await cli.connect();
    const undone = id && !(await admin.getJob(id)) && (await insights.undoneBy(id));
    if (undone)
      output.note(
        `Job ${id} was the undo of job ${undone}, and is no longer kept. This is job ${undone}.`,
      );
    const job = await findJob(admin, undone || named!);
    output.data(
      job,
      [fieldsOf, historyOf, unreadOf, logOf, errorsOf].flatMap((part) => part(job)),
    );
  });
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

function fieldsOf(job: JobDetails): string[] {
  const json = (value: unknown): string | null => (value === null ? null : JSON.stringify(value));
  const fields = {
    id: job.id,
    queue: job.queue,
    kind: job.kind,
    state: job.state,
    'blocked by': job.blockedBy.map(({ id, state }) => `job ${id} (${state})`).join(', '),
    held: job.held?.message,
    'waits for': job.waitingFor.map(waitOf).join('; '),
    attempt: attemptsOf(job),
    priority: String(job.priority),
    group: job.group,
    key: job.key,
    tags: job.tags.join(', '),
    'ordering key': job.orderingKey,
    flow: job.flowId,
    created: job.createdAt.toISOString(),
    due: job.runAt.toISOString(),
    deadline: job.deadline?.toISOString(),
    started: job.startedAt?.toISOString(),
    ended: job.endedAt?.toISOString(),
    meta: Object.keys(job.meta).length > 0 ? json(job.meta) : null,
    parent: job.parentId,
    children: job.children && childrenOf(job.children),
    compensates: job.compensatesId,
    compensation: job.compensation && compensationOf(job.compensation),
    progress: json(job.progress),
    payload: JSON.stringify(job.payload),
    result: json(job.result),
    stamp: job.stamp,
  };
  return Object.entries(fields).flatMap(([name, text]) => (text ? name.padEnd(14) + text : []));
}

function section(title: string, lines: string[]): string[] {
  return lines.length > 0 ? ['', title, ...lines] : [];
}

function historyOf({ history }: JobDetails): string[] {
  const lines = history.map(({ at, kind, name, state, message, failures, error }) => {
    const outcome = kind === 'receive' ? (message ? `got ${message}` : 'timed out') : state;
    const failed = error ? `; failures: ${failures}, the last: ${error.message}` : '';
    return `  ${at.toISOString()}  ${kind} ${name}: ${outcome}${failed}`;
  });
  return section('History', lines);
}

function unreadOf({ unreadCount, unreadMessages }: JobDetails): string[] {
  const shown =
    unreadMessages.length < unreadCount
      ? `, the oldest ${unreadMessages.length} of ${count(unreadCount)}`
      : '';
  const lines = unreadMessages.map(
    ({ sentAt, name, misfit }) =>
      `  ${sentAt.toISOString()}  ${name}${misfit ? `, set aside: ${misfit}` : ''}`,
  );
  return section(`Unread messages${shown}`, lines);
}

function errorsOf({ errors }: JobDetails): string[] {
  const note = paragraph(errors.length >= 20 && 'Only the first error and the last 19 are kept.');
  return [...note, ...errors.flatMap(linesOf)];
}

function logOf({ log }: JobDetails): string[] {
  const lines = log.flatMap(({ attempt, at, message }) =>
    `  ${at.toISOString()}  attempt ${attempt}  ${message.replaceAll('\n', '\n    ')}`.split('\n'),
  );
  return section(
    log.length >= 500 ? 'Log, of which only the last 500 lines are kept' : 'Log',
    lines,
  );
}

function linesOf({ attempt, at, name, message, cause, stack }: JobError): string[] {
  const text = stack?.includes(message) ? stack : `${name}: ${message}\n${stack ?? ''}`;
  const lines = text.trimEnd().split('\n');
  if (cause && !text.includes('\nCaused by: ')) lines.push(...`Caused by: ${cause}`.split('\n'));
  return section(
    `Attempt ${attempt} failed at ${at.toISOString()}`,
    lines.map((line) => `  ${line}`),
  );
}

function waitOf({ kind, step, names, until }: JobDetails['waitingFor'][number]): string {
  const what = names ? `${kind} ${names.join(' or ')}` : kind;
  return `${step} (${what}${until ? `, until ${until.toISOString()}` : ''})`;
}

function childrenOf(counts: NonNullable<JobDetails['children']>): string {
  const { total, completed, dead, cancelled } = counts;
  const ended = `${count(completed + dead + cancelled)} of ${count(total)} ended`;
  return `${ended}: ${count(completed)} completed, ${count(dead)} dead, ${count(cancelled)} cancelled`;
}

function compensationOf(compensation: NonNullable<JobDetails['compensation']>): string {
  const { state, jobId, steps, error } = compensation;
  const undone = steps.map(
    (step) => `${step.name} ${step.state === 'done' ? 'undone' : 'not undone'}`,
  );
  return `${state} (job ${jobId}): ${undone.join(', ')}${error ? `; last error: ${error.message}` : ''}`;
}
