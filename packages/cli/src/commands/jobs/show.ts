import type { Command } from 'commander';
import type { JobDetails, JobError } from '@pg-queue/queue';
import { withDatabase } from '../../connect.js';
import { attemptsOf } from '../../output/format.js';
import type { Output } from '../../output/output.js';
import { childrenOf, compensationOf, unreadOf, waitOf } from './workflow-text.js';
import { findJob, type KeyFlags, namedJobs, withKey } from './find-job.js';

export function addJobCommand(program: Command, output: Output): void {
  withKey(program.command('job'))
    .description("show one job, with its payload, its log and each attempt's error")
    .argument('[id]')
    .action(async (id: string | undefined, flags: KeyFlags, command: Command) => {
      const [named] = namedJobs(id === undefined ? [] : [id], flags);
      const job = await withDatabase(command, ({ admin }) => findJob(admin, named!));
      output.data(job, [...fieldsOf(job), ...logOf(job), ...job.errors.flatMap(linesOf)]);
    });
}

function fieldsOf(job: JobDetails): string[] {
  const json = (value: unknown): string | null => (value === null ? null : JSON.stringify(value));
  const fields = {
    id: job.id,
    queue: job.queue,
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
    started: job.startedAt?.toISOString(),
    ended: job.endedAt?.toISOString(),
    meta: Object.keys(job.meta).length > 0 ? json(job.meta) : null,
    steps: job.steps.map(({ name }) => name).join(', '),
    unread: job.unreadCount > 0 ? unreadOf(job) : null,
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

function logOf({ log }: JobDetails): string[] {
  const lines = log.flatMap(({ attempt, at, message }) =>
    `  ${at.toISOString()}  attempt ${attempt}  ${message.replaceAll('\n', '\n    ')}`.split('\n'),
  );
  return lines.length > 0 ? ['', 'Log', ...lines] : [];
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
