import type { Command } from 'commander';
import { type JobDetails, type JobError, QueueInsights } from '@pg-queue/queue';
import { withDatabase } from '../../connect.js';
import { attemptsOf, count } from '../../output/format.js';
import type { Output } from '../../output/output.js';
import { findJob, type KeyFlags, namedJobs, withKey } from './find-job.js';

export function addJobCommand(program: Command, output: Output): void {
  withKey(program.command('job'))
    .description("show one job, with its payload, history, log and each attempt's error")
    .argument('[id]')
    .action(async (id: string | undefined, flags: KeyFlags, command: Command) => {
      const [named] = namedJobs(id === undefined ? [] : [id], flags);
      const job = await withDatabase(command, async ({ admin, database }) => {
        const undone =
          id && !(await admin.getJob(id)) && (await new QueueInsights(database).undoneBy(id));
        if (undone)
          output.note(
            `Job ${id} was the undo of job ${undone}, and is no longer kept. This is job ${undone}.`,
          );
        return findJob(admin, undone || named!);
      });
      output.data(job, [
        ...fieldsOf(job),
        ...historyOf(job),
        ...unreadOf(job),
        ...logOf(job),
        ...errorsOf(job),
      ]);
    });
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
  const note = errors.length >= 20 ? ['', 'Only the first error and the last 19 are kept.'] : [];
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
  return [
    '',
    `Attempt ${attempt} failed at ${at.toISOString()}`,
    ...lines.map((line) => `  ${line}`),
  ];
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
