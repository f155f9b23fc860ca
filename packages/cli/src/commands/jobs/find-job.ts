import { PgQueueError } from '@pg-queue/common';
import type { JobDetails, QueueAdmin } from '@pg-queue/queue';

export async function findJob(admin: QueueAdmin, id: string): Promise<JobDetails> {
  const job = await admin.getJob(id);
  if (job) return job;
  throw new PgQueueError('JOB_NOT_FOUND', `There is no job ${id}, or it is no longer kept.`);
}
