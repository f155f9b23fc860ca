import type { Command } from 'commander';
import { PgQueueError } from '@pg-queue/common';
import { describeJobRef, type JobDetails, type JobRef, type QueueAdmin } from '@pg-queue/queue';
import { badUsage } from '../../exit-codes.js';

/** The flags that name a job by its unique key. */
export interface KeyFlags {
  queue?: string;
  key?: string;
  group?: string;
}

export function withKey(command: Command): Command {
  return command
    .option('--queue <queue>', 'the queue of --key')
    .option('--key <key>', 'the job with this unique key, in place of an id')
    .option('--group <group>', 'the group of --key');
}

/** The jobs that a command names: by their ids, or one by its key. */
export function namedJobs(ids: readonly string[], flags: KeyFlags): readonly JobRef[] {
  const { queue, key, group, ...others } = flags;
  if (ids.length > 0 && Object.keys(flags).length === 0) return ids;
  if (
    ids.length === 0 &&
    queue !== undefined &&
    key !== undefined &&
    Object.keys(others).length === 0
  ) {
    return [{ queue, key, group }];
  }
  throw badUsage('Give either a job id, or --queue and --key with any --group.');
}

export async function findJob(admin: QueueAdmin, job: JobRef): Promise<JobDetails> {
  const found = await admin.getJob(job);
  if (found) return found;
  const lacksGroup = typeof job !== 'string' && job.group === undefined;
  const advice = lacksGroup ? ' A job in a group is found only with its --group.' : '';
  throw new PgQueueError(
    'JOB_NOT_FOUND',
    `There is no ${describeJobRef(job)}, or it is no longer kept.${advice}`,
  );
}
