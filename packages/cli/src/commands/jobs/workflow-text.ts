import type { JobDetails } from '@pg-queue/queue';
import { count } from '../../output/format.js';

export function waitOf({ kind, step, names, until }: JobDetails['waitingFor'][number]): string {
  const what = names ? `${kind} ${names.join(' or ')}` : kind;
  return `${step} (${what}${until ? `, until ${until.toISOString()}` : ''})`;
}

export function unreadOf({ unreadCount, unreadMessages }: JobDetails): string {
  return `${count(unreadCount)}: ${[...new Set(unreadMessages.map(({ name, misfit }) => (misfit ? `${name} (set aside)` : name)))].join(', ')}`;
}

export function childrenOf(counts: NonNullable<JobDetails['children']>): string {
  const { total, completed, dead, cancelled } = counts;
  const ended = `${count(completed + dead + cancelled)} of ${count(total)} ended`;
  return `${ended}: ${count(completed)} completed, ${count(dead)} dead, ${count(cancelled)} cancelled`;
}

export function compensationOf(compensation: NonNullable<JobDetails['compensation']>): string {
  const { state, jobId, steps, error } = compensation;
  const undone = steps.map(
    (step) => `${step.name} ${step.state === 'done' ? 'undone' : 'not undone'}`,
  );
  return `${state} (job ${jobId}): ${undone.join(', ')}${error ? `; last error: ${error.message}` : ''}`;
}
